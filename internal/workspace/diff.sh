# Prints the patch from the commit $1, or from nothing, to the files as they are,
# for the paths that follow. Indexes and new objects go to a temporary directory.
base=$1; shift
t=$(mktemp -d); trap 'rm -rf "$t"' EXIT
git init -q --bare "$t/git"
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

from=$(tree "$base")
to=$(tree now)
[ -e .git ] || export GIT_DIR="$t/git"
git -c core.quotePath=false diff-tree -r --patch --binary --find-renames "$from" "$to" -- "$@"
