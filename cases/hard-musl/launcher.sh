# launcher.sh CODEX ARGS...: starts the musl binary that npm's launcher would, or CODEX if it is that binary.
codex=$(readlink -f "$1")
shift
for binary in "${codex%/bin/*}"-linux-x64/vendor/x86_64-unknown-linux-musl/*/codex "$codex"; do
    [ -x "$binary" ] && exec "$binary" "$@"
done
