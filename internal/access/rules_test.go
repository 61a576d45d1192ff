package access

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

var github = Instance{ID: "db41", Slug: "mcp-git-hub-x7", Workspace: "w", Names: []string{"Git Hub", "git-hub"}}

func member(grants ...Grant) Caller { return Caller{Kind: Key, ID: "k", Grants: grants} }

func user(rules Rules) Grant { return Grant{Workspace: "w", Role: User, Rules: rules} }

func split(text string) []string { return strings.Fields(text) }

// usable returns those of some tools that pass a check. Those named get_* are read-only.
func usable(may func(Instance, Tool) bool, i Instance) string {
	hidden := func(name string) bool { return !may(i, Tool{Name: name, ReadOnly: strings.HasPrefix(name, "get_")}) }
	return strings.Join(slices.DeleteFunc(split(allTools), hidden), " ")
}

const allTools = "get_a get_b put x__y"

func TestWhichToolsACallerMayListAndCall(t *testing.T) {
	viewer := Grant{Workspace: "w", Role: Viewer}
	for name, c := range map[string]struct {
		caller     Caller
		list, call string
	}{
		"nobody":                {Caller{Grants: []Grant{user(Rules{})}}, "", ""},
		"the operator":          {Caller{Kind: Operator}, allTools, allTools},
		"its URL token":         {Caller{Kind: URLToken, ID: github.ID}, allTools, allTools},
		"another's URL token":   {Caller{Kind: URLToken, ID: "other"}, "", ""},
		"a user":                {member(user(Rules{})), allTools, allTools},
		"a viewer":              {member(viewer), allTools, ""},
		"an unknown role":       {member(Grant{Workspace: "w", Role: "owner"}), "", ""},
		"another workspace":     {member(Grant{Workspace: "v", Role: Admin}), "", ""},
		"a viewer and a reader": {member(viewer, user(Rules{ReadOnly: true})), allTools, "get_a get_b"},
	} {
		list, call := usable(c.caller.MayList, github), usable(c.caller.MayCall, github)
		if list != c.list || call != c.call {
			t.Errorf("%s lists %q and calls %q, want %q and %q", name, list, call, c.list, c.call)
		}
	}
}

func TestWhatPatternsMean(t *testing.T) {
	for _, c := range []struct {
		rules []Rules
		want  string
	}{
		{[]Rules{{Tools: split("get_*")}}, "get_a get_b"},
		{[]Rules{{Tools: split("GET_* get")}}, ""},
		{[]Rules{{Tools: split("get_*"), DenyTools: split("*b")}}, "get_a"},
		{[]Rules{{Tools: split("put get_a"), ReadOnly: true}}, "get_a"},
		{[]Rules{{Tools: split("git-hub__put other__get_a db41__get_b")}}, "get_b put"},
		{[]Rules{{DenyTools: split("git*__*")}}, ""},
		{[]Rules{{Tools: split("x__y")}}, ""},
		{[]Rules{{Tools: split("*__x__y")}}, "x__y"},
		{[]Rules{{DenyTools: split("x__y")}}, "get_a get_b put"},
		{[]Rules{{Instances: []string{"Git H*"}}}, allTools},
		{[]Rules{{Instances: split("db41")}}, allTools},
		{[]Rules{{Instances: split("mcp-git-hub-x7")}}, allTools},
		{[]Rules{{Instances: split("db* *7 mcp*")}}, ""},
		{[]Rules{{Tools: split("db*__*")}}, ""},
		{[]Rules{{Tools: split("put")}, {ReadOnly: true}}, "get_a get_b put"},
		{[]Rules{{}, {DenyTools: split("put")}}, "get_a get_b x__y"},
		{[]Rules{{}, {Instances: split("other"), DenyTools: split("put")}}, allTools},
	} {
		caller := member()
		for _, rules := range c.rules {
			caller.Grants = append(caller.Grants, user(rules))
		}
		if got := usable(caller.MayCall, github); got != c.want {
			t.Errorf("%+v allow %q, want %q", c.rules, got, c.want)
		}
	}
}

func TestAnInstancesRulesBindEveryCallerButLeaveItsMethods(t *testing.T) {
	i := github
	i.Tools, i.DenyTools = split("get_* x__y"), split("git-hub__*b")
	allowedAll := member(user(Rules{Tools: split("*")}))
	for _, caller := range []Caller{{Kind: Operator}, {Kind: URLToken, ID: i.ID}, allowedAll} {
		if got := usable(caller.MayCall, i); got != "get_a x__y" || !caller.IsRestricted(i) {
			t.Errorf("%s may call %q", caller.Kind, got)
		}
	}
	if !member(user(Rules{})).MaySend(User, i, "prompts/get") {
		t.Error("they hide prompts")
	}
}

func TestWhichMethodsAMemberMaySend(t *testing.T) {
	for _, c := range []struct {
		rules Rules
		want  bool
	}{
		{Rules{}, true},
		{Rules{Instances: split("git-hub")}, true},
		{Rules{ReadOnly: true}, false},
		{Rules{DenyTools: split("put")}, false},
		{Rules{Tools: split("*"), Methods: split("prompts/*")}, true},
		{Rules{Methods: split("resources/*")}, false},
	} {
		if got := member(user(c.rules)).MaySend(User, github, "prompts/get"); got != c.want {
			t.Errorf("%+v: %v, want %v", c.rules, got, c.want)
		}
	}
}

func TestRulesKeepTheirPromisesForRandomCallers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	some := func(all string) []string {
		return slices.DeleteFunc(split(all), func(string) bool { return random.IntN(8) > 0 })
	}
	const patterns = "* get_* *b put x__y git-hub__* other__put"
	grant := func() Grant {
		return Grant{Workspace: split("w w w v")[random.IntN(4)], Role: roles[random.IntN(len(roles))], Rules: Rules{
			Instances: some("git* other"), Tools: some(patterns), DenyTools: some(patterns),
			ReadOnly: random.IntN(4) == 0, Methods: some("prompts/* ping"),
		}}
	}
	called, unrestricted := 0, 0
	for range 20_000 {
		caller, i := member(grant(), grant()), github
		i.DenyTools = some("put")
		tool := Tool{Name: split(allTools)[random.IntN(4)], ReadOnly: random.IntN(2) == 0}
		mayCall := caller.MayCall(i, tool)
		denying := member(append(slices.Clone(caller.Grants), user(Rules{DenyTools: []string{tool.Name}}))...)
		widened := member(append(slices.Clone(caller.Grants), user(Rules{Tools: split("put")}))...)
		elsewhere := i
		elsewhere.Workspace = "u"
		for promise, holds := range map[string]bool{
			"the callable is listed":      !mayCall || caller.MayList(i, tool),
			"a denial wins":               !denying.MayList(i, tool),
			"allowing more takes nothing": !mayCall || widened.MayCall(i, tool),
			"readOnlyHint takes nothing":  !mayCall || caller.MayCall(i, Tool{tool.Name, true}),
			"grants count in any order":   mayCall == member(caller.Grants[1], caller.Grants[0]).MayCall(i, tool),
			"another workspace is closed": !caller.MayList(elsewhere, tool) && !caller.IsFor(Viewer, elsewhere),
			"the unchecked may do all":    caller.IsRestricted(i) || mayCall && caller.MaySend(User, i, "x"),
			"the unfiltered see all":      caller.HidesTools(i) || caller.MayList(i, tool) == caller.IsFor(Viewer, i),
		} {
			if !holds {
				t.Fatalf("not true: %s, for %+v, %+v and %+v", promise, caller.Grants, i, tool)
			}
		}
		if mayCall {
			called++
		}
		if !caller.IsRestricted(i) {
			unrestricted++
		}
	}
	if called < 1000 || unrestricted < 100 {
		t.Errorf("only %d could call, and %d were unrestricted", called, unrestricted)
	}
}

func FuzzMatchAgreesWithARegexp(f *testing.F) {
	for _, seed := range [][2]string{
		{"", ""}, {"*", ""}, {"a*a", "a"}, {"*ab*b", "ab"}, {"a**b", "a\nb"},
		{"a.c", "abc"}, {"*a*b*", "ba"}, {"é*", "éa"},
	} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, pattern, name string) {
		got := Match(pattern, name)
		if !utf8.ValidString(pattern) || !utf8.ValidString(name) || len(pattern) > MaxPatternBytes {
			return // A regexp cannot say.
		}
		expression := "(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$"
		if want := regexp.MustCompile(expression).MatchString(name); got != want {
			t.Errorf("Match(%q, %q) is %v", pattern, name, got)
		}
	})
}

func TestValidateNamesThePatternAtFault(t *testing.T) {
	for want, rules := range map[string]Rules{
		"tools[1]: must be text":        {Tools: []string{"a", ""}},
		"methods[0]: must be text":      {Methods: []string{strings.Repeat("a", MaxPatternBytes+1)}},
		"instances: more than":          {Instances: make([]string, MaxPatterns+1)},
		"tools[0]: must be printable":   {Tools: []string{"a\u200b"}},
		"tools[0]: must not begin":      {Tools: []string{"a "}},
		"deny_tools[0]: must not conta": {DenyTools: []string{"rm,mv"}},
	} {
		if err := rules.Validate(); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%+v gave %v, want %q", rules, err, want)
		}
	}
	if err := (Rules{Instances: []string{"Café 2*"}, Methods: split("$/x prompts/*")}).Validate(); err != nil {
		t.Error(err)
	}
}
