package e2e

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// readAll returns the repository's files that match some patterns, by name.
func readAll(t *testing.T, patterns ...string) map[string]string {
	files := map[string]string{}
	for _, pattern := range patterns {
		names, err := fs.Glob(os.DirFS(".."), pattern)
		require.NoError(t, err)
		require.NotEmpty(t, names, pattern)
		for _, name := range names {
			content, err := os.ReadFile(path.Join("..", name))
			require.NoError(t, err)
			files[name] = string(content)
		}
	}
	return files
}

func TestCodeInTheManualIsAnExample(t *testing.T) {
	words := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	var examples []string
	for _, source := range readAll(t, "example*_test.go", "*/example_test.go", "e2e/cmd/builds/*.go", "e2e/cmd/runtests/*.go", "e2e/guides/*.go") {
		examples = append(examples, words(source))
	}
	blocks := regexp.MustCompile("(?s)```go\r?\n(.*?)```")
	pages := readAll(t, "*.md", "docs/*.md")
	require.Regexp(t, blocks, pages["README.md"])
	for name, page := range pages {
		for _, block := range blocks.FindAllStringSubmatch(page, -1) {
			holds := func(example string) bool { return strings.Contains(example, words(block[1])) }
			assert.True(t, slices.ContainsFunc(examples, holds), "no example has this code of %s:\n%s", name, block[1])
		}
	}
}

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	links := regexp.MustCompile(`\]\(([^):# ]*)(?:#([^)]+))?\)`)
	pages := readAll(t, "*.md", "docs/*.md")
	for name, page := range pages {
		for _, link := range links.FindAllStringSubmatch(page, -1) {
			target := name
			if link[1] != "" {
				target = path.Join(path.Dir(name), link[1])
			}
			_, err := os.Stat(path.Join("..", target))
			assert.NoError(t, err, "in %s", name)
			if heading := `(?im)^#+ ` + strings.ReplaceAll(link[2], "-", ".") + `\s*$`; link[2] != "" {
				assert.True(t, regexp.MustCompile(heading).MatchString(pages[target]), "%s links to %s", name, link[0])
			}
		}
	}
}
