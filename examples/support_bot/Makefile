# Needs Node.js, and a Python with Crux and FastAPI.
PYTHON ?= python3
CLIENT := ../../transports/web

.PHONY: run page types

run: page
	$(PYTHON) -m uvicorn server:api

page: node_modules/crux-store
	npm run build

types:
	$(PYTHON) -m crux codegen bot:app --schema bot:Article --out src/api.ts

node_modules/crux-store: package.json $(wildcard $(CLIENT)/src/*)
	cd $(CLIENT) && npm install && npm pack --silent --pack-destination "$(CURDIR)"
	rm -rf $@
	npm install
