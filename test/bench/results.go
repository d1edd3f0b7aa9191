package main

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strconv"
)

// result is a row's speed as a ratio to the faster peer's. A target of 0 is none.
type result struct {
	section, name string
	speed, target float64
}

// results are kept in a CSV file, if there is a path.
type results struct {
	path string
	rows []result
}

func loadResults(path string) (*results, error) {
	all := &results{path: path}
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return all, nil
	} else if err != nil {
		return nil, err
	}
	reader := csv.NewReader(bytes.NewReader(text))
	reader.FieldsPerRecord = 4
	lines, err := reader.ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, line := range lines[min(1, len(lines)):] {
		speed, badSpeed := strconv.ParseFloat(line[2], 64)
		target, badTarget := strconv.ParseFloat(line[3], 64)
		if err := errors.Join(badSpeed, badTarget); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		all.rows = append(all.rows, result{line[0], line[1], speed, target})
	}
	return all, nil
}

// record saves a row at once, so that an interrupted run keeps what it measured.
func (b *bench) record(name string, speed, target float64) {
	all, row := b.results, result{b.section, name, speed, target}
	if i := slices.IndexFunc(all.rows, func(r result) bool { return r.section == row.section && r.name == name }); i >= 0 {
		all.rows[i] = row
	} else {
		all.rows = append(all.rows, row)
	}
	if all.path != "" {
		b.check(all.save())
	}
}

func (all *results) save() error {
	lines := [][]string{{"section", "row", "speed", "target"}}
	for _, r := range all.rows {
		lines = append(lines, []string{r.section, r.name, fmt.Sprintf("%.4g", r.speed), fmt.Sprint(r.target)})
	}
	var text bytes.Buffer
	if err := csv.NewWriter(&text).WriteAll(lines); err != nil {
		return err
	}
	return os.WriteFile(all.path, text.Bytes(), 0o644)
}

// matching returns the rows that were asked for.
func (all *results) matching(rows *regexp.Regexp) []result {
	return slices.DeleteFunc(slices.Clone(all.rows), func(r result) bool { return !rows.MatchString(r.section + "/" + r.name) })
}
