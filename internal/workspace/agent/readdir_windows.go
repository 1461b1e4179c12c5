package agent

import (
	"io/fs"
	"os"
)

func readNamesAndTypes(dir *os.File) ([]fs.DirEntry, error) { return dir.ReadDir(-1) }
