// Package system simulates a whole deployment: real stores and go-redis clients, with every feature
// on, against simulated Redis servers that run the real scripts. A seed chooses the options, the
// workload and the faults. Each answer is checked against package model, and each command and
// stored entry against the rules of the protocol. docs/evidence/simulation.md has the details.
//
// A run lives in a testing/synctest bubble. All its state belongs to the bubble's root goroutine,
// which acts only while every other is blocked. The others reach it through loop.post.
package system
