module github.com/mcptasks/mcptasks/e2e

go 1.26.0

require github.com/mcptasks/mcptasks v0.0.0-20261225170822-5348bdf0f4e6

replace github.com/mcptasks/mcptasks => ../
