module github.com/mcptasks/mcptasks/e2e

go 1.26.0

require (
	github.com/mark3labs/mcp-go v1.10.0
	github.com/stretchr/testify v1.11.1
)

require (
	github.com/davecgh/go-spew v1.1.1 // indirect
	github.com/google/jsonschema-go v0.4.2 // indirect
	github.com/pmezard/go-difflib v1.0.0 // indirect
	github.com/mcptasks/mcptasks v0.0.0-20261225170822-5348bdf0f4e6
	github.com/spf13/cast v1.7.1 // indirect
	github.com/yosida95/uritemplate/v3 v3.0.2 // indirect
	gopkg.in/yaml.v3 v3.0.1 // indirect
)

replace github.com/mcptasks/mcptasks => ../

ignore node_modules
