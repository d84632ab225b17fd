// Package packaging tests the forms in which sluice ships: the tarball, the
// installed tree, the image, the compose file and its dashboard.
package packaging
