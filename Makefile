TOOLS := $(CURDIR)/.tools
IMAGE ?= flux-crds:dev
# Set in each recipe, because some versions of make look a simple command up in the PATH that they started with.
RUN := PATH="$(TOOLS)/bin:$$PATH"

.PHONY: build test test-unit demo bench image e2e-kind

build: node_modules/.installed
	@$(RUN) npm run --silent build

test: build
	$(RUN) npm run --silent lint
	$(RUN) npm run --silent typecheck
	$(RUN) npm run --silent test

test-unit: build
	$(RUN) npx --no-install vitest run --project unit

demo: build
	@$(RUN) node e2e/demo.ts

bench: build
	@$(RUN) node bench/main.ts $(ONLY)

image:
	docker build --tag $(IMAGE) .

e2e-kind: build image
	$(RUN) scripts/e2e-kind.sh $(IMAGE)

.tools/.installed: environment.yml
	@scripts/install-tools.sh "$(TOOLS)"
	@touch $@

node_modules/.installed: package-lock.json .tools/.installed
	$(RUN) npm ci --ignore-scripts --loglevel=error
	@touch $@
