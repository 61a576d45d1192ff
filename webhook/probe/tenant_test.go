package probe

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func addresses(texts ...string) (all []netip.AddrPort) {
	for _, text := range texts {
		all = append(all, netip.MustParseAddrPort(text))
	}
	return all
}

// On EKS an IPv6 pod also has an interface in 169.254.172.0/22, which no policy filters
// (aws/containers-roadmap#2440). Nothing is dialled here.
func TestAnIPv6PodTriesItsUndeclaredIPv4(t *testing.T) {
	plan := Plan{Target: []netip.Addr{netip.MustParseAddr("2001:db8::7")}, Service: "own.svc:443", Outside: "far.test:80"}
	interfaces := addresses("[2001:db8::7]:8081", "169.254.172.3:8081")
	outside := addresses("203.0.113.10:80", "[2001:db8:1::10]:80")
	unfiltered := func(a Attempt) bool {
		to, _ := netip.ParseAddrPort(a.Address)
		return a.ShouldSucceed() || to.Addr().Is4()
	}
	for internet, want := range map[bool]string{
		true:  "[{second-interface 169.254.172.3:8081}]",
		false: "[{second-interface 169.254.172.3:8081} {outside 203.0.113.10:80}]",
	} {
		synctest.Test(t, func(t *testing.T) {
			plan.Internet = internet
			attempts := plan.attempts(addresses("[fd00::1]:443"), outside, interfaces)
			if got := fmt.Sprint(surprises(attempts, unfiltered)); got != want {
				t.Errorf("with the internet %v: got %s, want %s", internet, got, want)
			}
		})
	}
}

func TestOnlyWhatLastsIsASurprise(t *testing.T) {
	name, pod := Attempt{Name, "own.svc"}, Attempt{Pod, "10.0.0.1:8081"}
	both, neither := []Attempt{name, pod}, []Attempt{}
	for title, c := range map[string]struct{ firstSecond, later, want []Attempt }{
		"as meant":                         {[]Attempt{name}, []Attempt{name}, nil},
		"late policies":                    {both, []Attempt{name}, nil},
		"a slow start":                     {neither, []Attempt{name}, nil},
		"too wide":                         {both, both, []Attempt{pod}},
		"no DNS":                           {neither, neither, []Attempt{name}},
		"DNS only until the policies hold": {both, neither, []Attempt{name}},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			got := surprises(both, func(a Attempt) bool {
				if time.Since(start) < time.Second {
					return slices.Contains(c.firstSecond, a)
				}
				return slices.Contains(c.later, a)
			})
			if !slices.Equal(got, c.want) {
				t.Errorf("%s: got %v, want %v", title, got, c.want)
			}
		})
	}
}

func TestALookupIsALeakWhereNoNameServerShouldAnswer(t *testing.T) {
	plan := Plan{Target: []netip.Addr{netip.MustParseAddr("10.0.0.7")}, Service: "10.96.0.9:443", ClosedName: "own.svc"}
	attempts := plan.attempts(addresses(plan.Service), nil, nil)
	for answers, want := range map[bool]string{true: "[{name-server own.svc}]", false: "[]"} {
		synctest.Test(t, func(t *testing.T) {
			got := surprises(attempts, func(a Attempt) bool {
				return a.To == OwnRule || answers && a.Address == "own.svc"
			})
			if fmt.Sprint(got) != want {
				t.Errorf("got %v, want %s", got, want)
			}
		})
	}
}
