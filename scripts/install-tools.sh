#!/bin/sh
# Installs the programs that the build, the demo and the tests need into the folder given as $1.
set -eu
prefix=$1

# Where conda-forge lacks etcd or Kubernetes, they come from an envtest archive of kubernetes-sigs/controller-tools.
# The sums are those of its envtest-releases.yaml.
envtest='envtest-v1.34.1'
case "$(uname -sm)" in
  'Linux x86_64') platform= ;;
  'Linux aarch64')
    platform=linux-arm64
    sum=bf13d2456183e66d084e28e1c9eed6a408fb77a06d8d1fd0461a7d9bc0c90b63d29ea67870b28f80d1f992acb026007d6f43987753c859c81d6a78bc1ca2c903
    ;;
  'Darwin arm64')
    platform=darwin-arm64
    sum=43d7c10b74100d20044df7c73be03e26f8243a9cb7c1d3035e581ee7bb0c7ffcaf759b9e182186b5bb2f47d1608835414ca443181a02d9ecb6c9cf04b43e3809
    ;;
  'Darwin x86_64')
    platform=darwin-amd64
    sum=d9e0464dc1708c36ab41147b5e364c8b8e201eafc14c299dcbe58ebeaa82c651b8e834647167a951ded8c6d08c616aadbae1673a54743f9c8fa15a278c78c0c0
    ;;
  *)
    echo "No tools are pinned for $(uname -sm). Use Linux or macOS, on amd64 or arm64." >&2
    exit 1
    ;;
esac

installer=$(command -v micromamba || command -v mamba || command -v conda) || {
  cat >&2 <<'END'
None of micromamba, mamba and conda is on PATH. Install one, and run this command again:
  https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html
It fetches Node 24, etcd, kube-apiserver and the tests' other programs into .tools/, and changes nothing else.
END
  exit 1
}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# One list, because `conda env create` reads only one file.
cp environment.yml "$work"
[ -n "$platform" ] || sed '1,/^dependencies:/d' environment-linux-64.yml >>"$work/environment.yml"

echo "Installing the tools into $prefix with ${installer##*/}"
rm -rf "$prefix"
CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$installer" env create --quiet --prefix "$prefix" --file "$work/environment.yml"
[ -n "$platform" ] || exit 0

url=https://github.com/kubernetes-sigs/controller-tools/releases/download/$envtest/$envtest-$platform.tar.gz
curl --fail --silent --show-error --location --output "$work/envtest.tar.gz" "$url"
# Node's dependency openssl, because Linux and macOS share no other program for SHA-512.
if [ "$("$prefix/bin/openssl" dgst -sha512 -r "$work/envtest.tar.gz" | cut -d ' ' -f 1)" != "$sum" ]; then
  echo "$url does not have the pinned checksum." >&2
  exit 1
fi
tar -xzf "$work/envtest.tar.gz" -C "$prefix/bin" --strip-components=2
