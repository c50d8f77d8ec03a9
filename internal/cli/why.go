package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/cache/history"
	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/job"
)

func (a *app) whyCommand() *cli.Command {
	return &cli.Command{
		Name:      "why",
		Usage:     "Say why a job last ran",
		ArgsUsage: "[JOB]",
		Description: "It names what had changed since the nearest earlier result. Without a name, it covers all jobs\n" +
			"of the last run. `ingot plan` says the same of the next run.\n\nExample: ingot why test",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "run", Usage: "use the newest run whose id contains `ID`"},
			&cli.BoolFlag{Name: "json", Usage: "print the answer as JSON"},
		},
		Action: a.why,
	}
}

func (a *app) why(_ context.Context, cmd *cli.Command) error {
	if err := wantArgs(cmd, 0, 1); err != nil {
		return err
	}
	p, err := findProject(cmd)
	if err != nil {
		return err
	}
	s, err := openUnleased()
	if err != nil {
		return err
	}
	runs := s.history(p)
	accounts, err := findTurns(runs, cmd.String("run"), cmd.Args().First())
	if err != nil {
		return err
	}
	if err := findExecutions(runs, accounts); err != nil {
		return err
	}
	if cmd.Bool("json") {
		return report.WriteAccounts(a.stdout, accounts)
	}
	for _, account := range accounts {
		report.NewScreen(a.stdout).Account(account)
	}
	return nil
}

// isNamed reports whether a name, which may be empty or a matrix job's, means a job.
func isNamed(outcome job.Outcome, name string) bool {
	return name == "" || outcome.Name == name || strings.HasPrefix(outcome.Name, name+"[")
}

// findTurns returns the named job, or all jobs, from the newest run in which it had its turn.
func findTurns(runs history.History, id, name string) (accounts []report.Account, err error) {
	var known []string
	for record, err := range runs.Records(id) {
		if err != nil {
			return nil, err
		}
		for _, outcome := range record.Jobs {
			if isNamed(outcome, name) && (outcome.Cached || len(outcome.Why) > 0 || outcome.Status == job.Failed) {
				accounts = append(accounts, report.Account{Run: record.ID, Outcome: outcome})
			} else if group, _, _ := strings.Cut(outcome.Name, "["); len(known) < 20 &&
				group != name && !slices.Contains(known, group) {
				known = append(known, group)
			}
		}
		if len(accounts) > 0 {
			return accounts, nil
		}
	}
	message := "there is no run in this folder"
	fix := "`ingot plan` says what the next run will do, and why"
	if id != "" {
		message = fmt.Sprintf("there is no run with the id %q", id)
		fix = "`ingot runs` lists the runs"
	}
	if len(known) > 0 && name != "" {
		message = fmt.Sprintf("%s in which job %q had its turn", message, name)
		fix = "the runs have " + strings.Join(known, ", ")
	}
	return nil, fault.Mistake(errors.New(message), fix)
}

// findExecutions finds the outcome that says why each job ran. In a watch, it
// may be in a later run than the one that began the job.
func findExecutions(runs history.History, accounts []report.Account) error {
	sought := map[string]*report.Account{}
	oldest := accounts[0].Run
	for i := range accounts {
		if account := &accounts[i]; account.Outcome.Cached {
			sought[account.Outcome.Name] = account
			oldest = min(oldest, account.Outcome.Result.Run)
		} else {
			account.Executed = &account.Outcome
		}
	}
	for record, err := range runs.Records("") {
		if err != nil || len(sought) == 0 || record.ID < oldest {
			return err
		}
		for _, outcome := range record.Jobs {
			if account := sought[outcome.Name]; account != nil &&
				!outcome.Cached && outcome.Result.Run == account.Outcome.Result.Run {
				account.Executed = &outcome
				delete(sought, outcome.Name)
			}
		}
	}
	return nil
}
