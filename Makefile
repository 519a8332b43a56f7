TOOLS := $(CURDIR)/.tools
IMAGE ?= flux-crds:dev
# That of the cluster's nodes, which is often not the workstation's.
PLATFORM ?= linux/amd64
# Set in each recipe, because some versions of make look a simple command up in the PATH that they started with.
RUN := PATH="$(TOOLS)/bin:$$PATH"

.PHONY: build test test-full test-unit demo bench image e2e-kind

build: node_modules/.installed
	@$(RUN) npm run --silent build

test: build
	$(RUN) npm run --silent lint
	$(RUN) actionlint .github/workflows/*.yaml
	$(RUN) npm run --silent typecheck
	$(RUN) npm run --silent test

test-full: build
	$(RUN) npm run --silent test:full
	$(RUN) npm run --silent test:agreement

test-unit: build
	$(RUN) npm run --silent test -- --project unit

demo: build
	@$(RUN) node e2e/demo/demo.ts

bench: build
	@$(RUN) node bench/main.ts $(ONLY)

image:
	docker build --platform $(PLATFORM) --tag $(IMAGE) .

e2e-kind: PLATFORM = linux/$(shell docker version --format '{{.Server.Arch}}')
e2e-kind: build image
	$(RUN) scripts/e2e-kind.sh $(IMAGE)

.tools/.installed: environment.yml environment-linux-64.yml scripts/install-tools.sh
	@scripts/install-tools.sh "$(TOOLS)"
	@touch $@

node_modules/.installed: package-lock.json .tools/.installed
	$(RUN) npm ci --ignore-scripts --loglevel=error
	@touch $@
