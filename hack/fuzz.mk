##@ Fuzzing

FUZZTIME ?= 30s

.PHONY: fuzz
fuzz: ## Run each fuzz target for FUZZTIME.
	git grep -oE '^func Fuzz[A-Za-z]*' -- '*_test.go' | while IFS=': ' read -r file _ target; do \
		go test -vet=off -run='^$$' -fuzz="^$$target$$" -fuzztime=$(FUZZTIME) "./$$(dirname "$$file")"; \
	done
