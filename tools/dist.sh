#!/usr/bin/env bash
# Packs bin/stackweave into dist/: the binary itself, a tarball and a Debian package. "make dist" builds it first.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# A release is its tag's number. Any other build sorts after the last release, and by the time of its commit.
package_version() {
	local release
	release=$(git describe --tags --match 'v[0-9]*' --abbrev=0 2>/dev/null || echo v0.0.0)
	local number=${release#v}
	printf %s "${number//-/\~}"
	if [ "$(git describe --tags --match "$release" --dirty 2>/dev/null)" != "$release" ]; then
		printf +git%s.%s "$(date -ud "@$SOURCE_DATE_EPOCH" +%Y%m%d%H%M%S)" "$(git rev-parse --short=12 HEAD 2>/dev/null || echo unknown)"
	fi
}

# The binary is static, so the licences of what is linked into it travel with it.
licences() {
	local module directory file
	cat LICENSE
	{
		echo "Go $(go env GOROOT)"
		CGO_ENABLED=0 go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/stackweave | sort -u
	} | while read -r module directory; do
		for file in "$directory"/{LICENSE,NOTICE}*; do
			if [ -f "$file" ]; then printf '\n\n==== %s ====\n\n' "$module" && cat "$file"; fi
		done
	done
}

put() { install -D -m 644 /dev/stdin "$1"; }

# fill_prefix lays out what belongs under /usr or /usr/local.
fill_prefix() {
	local prefix=$1
	install -D bin/stackweave "$prefix/bin/stackweave"
	put "$prefix/lib/systemd/system/stackweave.service" <deploy/stackweave.service
	put "$prefix/lib/sysusers.d/stackweave.conf" <deploy/stackweave.sysusers
	bin/stackweave manual | gzip -9n | put "$prefix/share/man/man1/stackweave.1.gz"
	bin/stackweave completion bash | put "$prefix/share/bash-completion/completions/stackweave"
	bin/stackweave completion zsh | put "$prefix/share/zsh/vendor-completions/_stackweave"
	bin/stackweave completion fish | put "$prefix/share/fish/vendor_completions.d/stackweave.fish"
	licences | put "$prefix/share/doc/stackweave/copyright"
	put "$prefix/share/doc/stackweave/agent.yaml" <deploy/agent.yaml
	cp -r --no-preserve=mode docs "$prefix/share/doc/stackweave"
}

pack_deb() {
	local root=$1 file
	put "$root/etc/stackweave/agent.yaml" <deploy/agent.yaml
	sed "s/@VERSION@/$version/; s/@SIZE@/$(du -sk --apparent-size "$root" | cut -f1)/" deploy/debian/control >"$work/control"
	put "$root/DEBIAN/control" <"$work/control"
	put "$root/DEBIAN/conffiles" <deploy/debian/conffiles
	(cd "$root" && find usr -type f -print0 | LC_ALL=C sort -z | xargs -0 md5sum) | put "$root/DEBIAN/md5sums"
	for file in postinst prerm postrm; do install "deploy/debian/$file" "$root/DEBIAN"; done
	dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "dist/stackweave_${version}_amd64.deb" >/dev/null
}

pack_tarball() {
	local name=stackweave-$version-linux-amd64
	mv "$1" "$work/$name"
	sed -i 's|=/usr/bin/|=/usr/local/bin/|' "$work/$name/lib/systemd/system/stackweave.service"
	mv "$work/$name"/share/zsh/{vendor-completions,site-functions}
	tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -c "$name" | gzip -n >"dist/$name.tar.gz"
}

version=$(package_version)
rm -rf dist
install -D bin/stackweave dist/stackweave
fill_prefix "$work/root/usr"
if command -v dpkg-deb >/dev/null; then
	pack_deb "$work/root"
else
	echo "dist: dpkg-deb is not installed, so there is no .deb" >&2
fi
pack_tarball "$work/root/usr"
(cd dist && sha256sum stackweave* >SHA256SUMS)
ls -1 dist/*
