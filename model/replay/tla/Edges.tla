------------------------------- MODULE Edges --------------------------------
(* Prints a spec's state graph for the replay. A module Replay<Spec> defines  *)
(*                                                                            *)
(*   Edge         which calls PrintEdge. A transition for which it is false   *)
(*                is left out, so conditions must come before that call.      *)
(*   InitialEdge  which calls PrintInitial, if the driver must be told which  *)
(*                initial state to start in.                                  *)
(*   ReplaySpec and ReplayView, if it adds variables to the spec's.           *)
(*                                                                            *)
(* A label is a sequence of words. Facts are a set of sentences with no comma *)
(* or bar in them; the driver writes the same ones about the real system.     *)
EXTENDS Sequences, TLC

If(condition, text) == IF condition THEN text ELSE ""

\* Comparing a value puts it in normal form, so that one state has one text.
LOCAL Text(state) == IF state = state THEN ToString(state) ELSE ""

RECURSIVE Spaced(_)
Spaced(words) == IF Len(words) = 1 THEN words[1] ELSE words[1] \o " " \o Spaced(Tail(words))

LOCAL Line(from, to, label, facts) ==
  PrintT("edge|" \o from \o "|" \o Text(to) \o "|" \o Spaced(label) \o "|" \o ToString(facts))

PrintEdge(from, to, label, facts) == Line(Text(from), to, label, facts)

\* The label begins with step[1], which is "Init" only in an initial state.
PrintInitial(state, label, facts) == label[1] # "Init" \/ Line("start", state, label, facts)
=============================================================================
