# Sourced by the scripts, from the top of the repository.

module=github.com/mcptasks/mcptasks

die() {
	echo "$*" >&2
	exit 1
}

# commit_of_main prints the hash of a commit that a file is going to name.
commit_of_main() {
	local commit
	commit=$(git rev-parse --quiet --verify --end-of-options "$1^{commit}") || die "$1 is not a commit"
	if ! git merge-base --is-ancestor "$commit" origin/main 2>/dev/null; then
		git merge-base --is-ancestor "$commit" main || die "$1 is not on main"
		echo "warning: $1 is not pushed yet; if a rebase changes it, run this again" >&2
	fi
	echo "$commit"
}
