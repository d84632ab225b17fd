package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"text/tabwriter"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// A measure is a column of a table.
type measure struct {
	heading      string
	decimals     int
	moreIsBetter bool
}

var (
	rate         = measure{"records/s", 0, true}
	cpuPerRecord = measure{"µs CPU a record", 2, false}
	memory       = measure{"peak MB", 0, false}
	median       = measure{"p50 ms", 1, false}
	tail         = measure{"p99 ms", 1, false}
	wallTime     = measure{"ms", 1, false}
)

type figures map[measure]float64

// A contender is a line of a table. Each run checks its own rows.
type contender struct {
	name string
	run  func(context.Context) (figures, error)
}

type standing struct {
	name string
	figures
	low, high float64 // of the first measure
}

// compare runs the contenders in turn, round after round, and prints their
// medians. The ratio says how many times better the first is, by the first measure.
func (l *lab) compare(ctx context.Context, title string, measures []measure, contenders ...contender) ([]standing, error) {
	contenders = slices.DeleteFunc(contenders, func(c contender) bool { return !l.only.MatchString(c.name) })
	runs := make([][]figures, len(contenders))
	for range l.Rounds {
		for i, c := range contenders {
			f, err := c.run(ctx)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			fmt.Fprintf(os.Stderr, "  %s: %s %s\n", c.name, measures[0].format(f[measures[0]]), measures[0].heading)
			runs[i] = append(runs[i], f)
		}
	}
	var standings []standing
	for i, c := range contenders {
		standings = append(standings, standingOf(c.name, runs[i], measures))
	}
	return standings, printTable(title, measures, standings)
}

func standingOf(name string, runs []figures, measures []measure) standing {
	s := standing{name: name, figures: figures{}}
	for i, m := range measures {
		var values []float64
		for _, run := range runs {
			if value, measured := run[m]; measured {
				values = append(values, value)
			}
		}
		if len(values) > 0 {
			s.figures[m] = percentile(values, 50)
		}
		if i == 0 {
			s.low, s.high = slices.Min(values), slices.Max(values)
		}
	}
	return s
}

func percentile(values []float64, p int) float64 {
	slices.Sort(values)
	return values[len(values)*p/100]
}

func (m measure) format(value float64) string {
	return message.NewPrinter(language.English).Sprintf(fmt.Sprintf("%%.%df", m.decimals), value)
}

func printTable(title string, measures []measure, standings []standing) error {
	if len(standings) == 0 {
		return nil
	}
	fmt.Printf("\n%s\n", title)
	table, lead := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0), measures[0]
	for _, m := range measures {
		fmt.Fprint(table, "\t", m.heading)
	}
	fmt.Fprintf(table, "\trange of %s\tfirst line is ahead by\n", lead.heading)
	for _, s := range standings {
		fmt.Fprint(table, s.name)
		for _, m := range measures {
			fmt.Fprint(table, "\t")
			if value, measured := s.figures[m]; measured {
				fmt.Fprint(table, m.format(value))
			}
		}
		ratio := s.figures[lead] / standings[0].figures[lead]
		if lead.moreIsBetter {
			ratio = 1 / ratio
		}
		fmt.Fprintf(table, "\t%s–%s\t%.2f×\n", lead.format(s.low), lead.format(s.high), ratio)
	}
	return table.Flush()
}
