// Package chaos holds only tests: they run the real binaries through faults and
// risky operations, and then audit the database. See docs/reliability.md.
package chaos
