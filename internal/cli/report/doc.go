// Package report shows the problems of a pipeline and the outcome of a run: to people (PrintProblems, PrintSummary,
// PrintExplanation), to programs (WriteJSON), and to the CI system that Ingot runs inside (Outer).
//
// Its subpackages show the other subjects: progress shows a run while it lasts, forecast shows what a run would do,
// and provenance shows evidence. They all print through screen, and format values with human.
package report
