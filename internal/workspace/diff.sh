# Prints a line with the commit that a workspace's changes are to, and then the
# patch from there to the files as they are. $1 is the commit that was cloned, $2
# the workspace's branch, and the rest are paths. Both are empty without a clone.
# requireLFSScript runs first. Indexes and new objects go to a temporary directory.
base=$1 branch=$2; shift 2
t=$(mktemp -d); trap 'rm -rf "$t"' EXIT
git init -q --bare "$t/git"

# merge_bases prints the newest commits of HEAD's history that were not made here.
# A commit was made here if origin lacks it, or if a push recorded it. A merge that
# is under way counts as done.
merge_bases() {
	heads=$(git rev-parse -q --verify HEAD) || return 0
	heads="$heads $(git rev-parse -q --verify MERGE_HEAD || :)"
	git rev-list $heads --not $base --exclude="origin/$branch" --remotes >"$t/own"
	[ ! -f .git/patchbay-pushed ] || cat .git/patchbay-pushed >>"$t/own"
	theirs=$({ echo heads $heads; git rev-list --parents $heads --not $base; } | awk -v file="$t/own" '
		BEGIN { own["heads"]; while ((getline commit <file) > 0) own[commit] }
		$1 in own { for (i = 2; i <= NF; i++) if (!($i in own)) print $i }')
	[ -z "$theirs" ] || git rev-list --no-walk $(git merge-base --independent $theirs)
}

bases=
[ -z "$branch" ] || [ ! -e .git ] || bases=$(merge_bases)
set_base() { base=${1:-$base}; other=$2; }
set_base $bases
echo "$base"
export GIT_OBJECT_DIRECTORY="$t/git/objects"

# tree prints the tree of the commit $1, or for "now" that of the files. A
# submodule or other nested repository is in it as its files, not as a link.
tree() (
	[ -e .git ] || export GIT_DIR="$t/git" GIT_WORK_TREE="$PWD"
	[ ! -e .git ] || echo "$(cd "$(git rev-parse --git-common-dir)" && pwd)/objects" >>"$t/git/objects/info/alternates"
	own=$(git rev-parse --git-dir)/index
	GIT_INDEX_FILE=$(mktemp -d "$t/XXXXXX")/index; export GIT_INDEX_FILE
	if [ "$1" = now ]; then
		[ ! -f "$own" ] || cp -p "$own" "$GIT_INDEX_FILE"
		git add --all --ignore-errors >&2 || [ $? = 1 ] || exit
	else
		git read-tree "${1:---empty}" || exit
	fi
	nested=$(
		git -c core.quotePath=false ls-files --stage | sed -n 's/^160000 \([^ ]*\) ./\1/p'
		# git adds no repository that has yet to commit.
		[ "$1" != now ] || git -c core.quotePath=false ls-files --others --exclude-standard | sed -n 's|\(.*\)/$|now \1|p'
	)
	printf '%s\n' "$nested" | while read -r commit path; do
		[ -n "$path" ] && [ -e "$path/.git" ] || continue
		[ "$1" != now ] || commit=now
		inner=$(unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE; cd "./$path" && tree "$commit") || continue
		git update-index --force-remove -- "$path"
		git read-tree -i --prefix="$path/" "$inner"
	done
	git write-tree
)

to=$(tree now)
# If two branches of origin were merged, the work on both is other people's. An
# older git cannot merge them without files, and then only the newer is left out.
if [ -n "$other" ] && merged=$(git merge-tree --write-tree "$base" "$other" 2>/dev/null); then base=$merged; fi
from=$(tree "$base")
[ -e .git ] || export GIT_DIR="$t/git"
# The pointer of a changed Git LFS file would be of no use to whoever applies the
# patch, since only this workspace has the content. So the patch holds the content.
if [ -n "$uses_lfs" ]; then
	export GIT_INDEX_FILE="$t/index"
	git read-tree "$to"
	git diff-tree -r -z --name-only --find-renames=100% --diff-filter=AM "$from" "$to" |
		git -c filter.lfs.process= -c filter.lfs.clean= -c filter.lfs.required=false update-index -z --stdin
	to=$(git write-tree)
fi
git -c core.quotePath=false diff-tree -r --patch --binary --find-renames "$from" "$to" -- "$@"
