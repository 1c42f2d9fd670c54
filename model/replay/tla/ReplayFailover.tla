--------------------------- MODULE ReplayFailover ---------------------------
(* For one store with no local tier. A label ends with the step's server.     *)
EXTENDS Failover, Edges

VARIABLE where

S == CHOOSE s \in Stores : TRUE
Read == store[S].read

At(x) ==
  \/ \E r \in Due(S, "commands") : r.at = x /\ (Lookup(S, r) \/ BloomCheck(S, r) \/ Acquire(S, r))
  \/ Probe(S, x) \/ Fill(S, x) \/ Build(S, x) \/ Mark(x) \/ Invalidate(x)

Elsewhere ==
  \/ \E r \in Due(S, "write") : CheckWrite(S, r)
  \/ \E r \in Due(S, "check") : CheckIdentity(S, r)
  \/ \E x \in Servers : \/ Replicate(x) \/ Promote(x, "failover") \/ Promote(x, "switch")
                        \/ Retire(x) \/ Restart(x) \/ Renews(x)
  \/ Commit \/ Tick

ReplaySpec ==
  /\ Init /\ where = ""
  /\ [][(\E x \in Servers : At(x) /\ where' = x) \/ (Elsewhere /\ where' = "")]_<<vars, where>>

ReplayView == View

Action == step'[1]
IsOwn(x, identity) == identity # 0 /\ identity = server[x].record.identity

Possible ==
  \* These change nothing.
  /\ Action \in {"Probe", "Replicate", "Tick"} => View' # View
  \* Without INFO, the write and the check are one script.
  /\ ~Info /\ Read.left = <<"check">> => Action = "CheckIdentity"
  \* The code cuts short what it fills under another identity than its view's.
  /\ Action = "Fill" /\ Holds(S, where') /\ IsOwn(where', server[where'].entry.identity)
       => server[where'].entry.identity = store[S].view
  \* That is the view with which the fill was sent, so going back to the grant's identity does not help.
  /\ Action = "Probe" /\ Read.pc = "fill"
       => \A x \in Servers : Holds(S, x) => server[x].entry.identity # store'[S].view

When(condition, fact) == IF condition THEN {fact} ELSE {}
Row(v) == " v" \o ToString(v)

\* What was stored under another identity is not compared: only that no read gets it.
ServerFacts(x) ==
  LET e == server[x].entry
      f == server[x].filter
  IN When(e.kind = "mark", x \o " has a mark")
     \cup When(IsOwn(x, e.identity), x \o " has a " \o e.kind \o If(e.kind = "value", Row(e.value)) \o If(e.ends # Never, " that ends"))
     \cup When(IsOwn(x, f.identity), x \o " has a filter" \o If(f.has, " with the key"))
     \cup When(server[x].record # NoRecord, x \o " has a record" \o If(server[x].record = server[Other(x)].record, " like the other's"))
     \cup When(Young(x), x \o " is young")

\* A whole batch, run on x now, would count.
Confirms(x) == Accepts(x) /\ Names(x, store[S].view)
Trusted(x, kind) == Confirms(x) /\ server[x].entry.kind = kind /\ server[x].entry.identity = store[S].view

\* While a fill is out, a second call is made at each server.
SecondCall(x) ==
  When(Trusted(x, "value"), "a call at " \o x \o " gets" \o Row(server[x].entry.value))
  \cup When(Trusted(x, "lease") /\ Holds(S, x), "a call at " \o x \o " gets" \o Row(Read.value))

State ==
  UNION {ServerFacts(x) : x \in Servers} \cup When(Read.left # <<>>, "hint the batch goes on")
  \cup IF Read.pc = "fill" THEN {"sent fill" \o Row(Read.value)} \cup UNION {SecondCall(x) : x \in Servers} ELSE {}

\* The spec follows a batch only while it could do harm. The driver runs the rest of any other at once.
Returned ==
  LET f == server[where'].filter IN
  CASE Read'.pc # "idle" -> {}
    [] Action \in {"Lookup", "Acquire"} -> When(Trusted(where', "value"), "the call gets" \o Row(server[where'].entry.value))
    [] Action = "BloomCheck" -> When(Confirms(where') /\ f.identity = store[S].view /\ ~f.has, "the call gets v0")
    [] Action = "CheckIdentity" -> When(Read.reply.kind = "value" /\ Counts(S, Read), "the call gets" \o Row(Read.reply.value))
    [] OTHER -> {}

Label == Append(step', IF Action = "Promote" THEN If(TwoPrimaries', "switch") ELSE where')

Edge == Possible /\ PrintEdge(View, View', Label, State' \cup Returned)
=============================================================================
