#!/bin/sh
# usage: install.sh ROOT ONNX_RUNTIME_LIBRARY
# Lays out bin/, lib/sluice/ and share/sluice/. sluice finds the library from its own path.
set -eu
umask 022
root=$1
library=$2
share=$root/share/sluice

mkdir -p "$root/bin" "$root/lib/sluice" "$share"
install -m 755 bin/sluice "$root/bin/"
install -m 644 "$library" "$root/lib/sluice/"

mkdir -p "$share/examples" "$share/docs" "$share/licenses/onnxruntime"
tar -C local/examples -cf - --exclude '*.go' --exclude testdata --exclude __pycache__ . | tar -C "$share/examples" -xof -
for page in README.md LICENSE docs; do
  cp -R "$page" "$share/"
done

# The binary holds other people's code, whose licences must travel with it.
cp "$(dirname "$library")/LICENSE" "$(dirname "$library")/ThirdPartyNotices.txt" "$share/licenses/onnxruntime/"
modules=$(go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./local/cmd/sluice)
printf '%s\ngo %s\n' "$modules" "$(go env GOROOT)" | sort -u | while read -r module dir; do
  for file in "$dir"/LICEN[CS]E* "$dir"/NOTICE* "$dir"/COPYING* "$dir"/kafka/librdkafka_vendor/LICENSES.txt; do
    if [ -f "$file" ]; then
      mkdir -p "$share/licenses/$module"
      install -m 644 "$file" "$share/licenses/$module/"
    fi
  done
done
chmod -R a+rX "$share"
