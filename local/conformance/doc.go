// Package conformance holds the tests that every runtime must pass alike: the
// consumer loop, Lambda, `sluice invoke`, and Pub/Sub by pull and by push.
package conformance
