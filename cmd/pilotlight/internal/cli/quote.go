package cli

import (
	"regexp"
	"slices"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellWords joins words as one would type them, with quotes only where they are needed.
func shellWords(words ...string) string {
	typed := slices.Clone(words)
	for n, word := range words {
		if !plainWord.MatchString(word) {
			typed[n] = shellQuote(word)
		}
	}
	return strings.Join(typed, " ")
}

// script quotes words for bash. A single word is a script already.
func script(words []string) string {
	if len(words) == 1 {
		return words[0]
	}
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = shellQuote(word)
	}
	return strings.Join(quoted, " ")
}

func shellQuote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
