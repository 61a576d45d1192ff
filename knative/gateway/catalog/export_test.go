package catalog

// ClaimDue is for a test that cannot be in this package, since its fixture imports it.
var ClaimDue = (*Store).claimDue
