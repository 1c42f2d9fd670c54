------------------------------- MODULE Redis -------------------------------
(* One entry in Redis, the scripts that change it, and the network on the way *)
(* there. SingleFlight and StaleTaskFence add the callers.                    *)
(*                                                                            *)
(* A command is sent, then executes, and then its reply is delivered. The     *)
(* client may give up on it or resend it at either point, and the copy that   *)
(* nobody waits for may execute at any later time, or never.                  *)
EXTENDS Rules

VARIABLES entry,    \* the Redis string
          issued,   \* every grant so far; stands in for Redis's clock
          wire,     \* commands sent and not yet executed
          replies,  \* replies on their way back
          step      \* names the last step, for traces and for replay; no rule reads it

redis == <<entry, issued>>
network == <<wire, replies>>

Step(action, who, what) == step' = <<action, who, what>>

-----------------------------------------------------------------------------
(* The entry. A token is the name of the task that made it. A task fills at   *)
(* most once, so its name also serves as the version of its value.            *)

NoGrant == [token |-> "", stamp |-> 0]
Backoff == [token |-> "backoff", stamp |-> 0]
Anonymous == "anonymous"   \* the mark that writers in doubt share

Empty == [kind    |-> "empty",   \* or "lease", "value" or "mark"
          grant   |-> NoGrant,
          held    |-> FALSE,     \* the grant is neither spent nor overdue
          waited  |-> FALSE,     \* a flight sleeps on this lease
          old     |-> FALSE,     \* this lease is due for renewal
          value   |-> 0,
          version |-> "",
          short   |-> FALSE,     \* the TTL was cut
          marks   |-> {}]

Lease(g)    == [Empty EXCEPT !.kind = "lease", !.grant = g, !.held = TRUE]
Value(v, g) == [Empty EXCEPT !.kind = "value", !.grant = g, !.value = v, !.version = g.token]
Marks(ms)   == IF ms = {} THEN Empty ELSE [Empty EXCEPT !.kind = "mark", !.marks = ms]
Warm        == Value(0, [token |-> "warm", stamp |-> 1])

Holds(g) == entry.held /\ entry.grant = g

Stamped(token) ==
  [token |-> token,
   stamp |-> IF Rule("Stamp") THEN 1 + Cardinality({g \in issued : g.token = token}) ELSE 1]

-----------------------------------------------------------------------------
(* The network. *)

Command(script, by) ==
  [script |-> script, by |-> by, mode |-> "", grant |-> NoGrant, value |-> 0, version |-> "",
   awaited |-> TRUE]
Unawaited(c) == [c EXCEPT !.awaited = FALSE]

Code(code)     == [code |-> code, grant |-> NoGrant, value |-> 0, version |-> ""]
About(code, g) == [Code(code) EXCEPT !.grant = g]
Found          == [About("value", IF entry.held THEN entry.grant ELSE NoGrant)
                     EXCEPT !.value = entry.value, !.version = entry.version]
Failed         == Code("failed")

\* Command c runs, leaves the entry as e, and answers.
Run(c, action, e, answer) ==
  /\ entry' = e
  /\ issued' = IF answer.code = "granted" THEN issued \cup {answer.grant} ELSE issued
  /\ wire' = wire \ {c}
  /\ replies' = IF c.awaited THEN replies \cup {[to |-> c, answer |-> answer]} ELSE replies
  /\ Step(action, c.by, IF c.awaited THEN "awaited" ELSE "late")

Pending(who) == {c \in wire \cup {r.to : r \in replies} : c.by = who /\ c.awaited}

\* What is left when the sender stops waiting for c.
WireWithout(c)    == IF c \in wire THEN (wire \ {c}) \cup {Unawaited(c)} ELSE wire
RepliesWithout(c) == {r \in replies : r.to # c}

\* go-redis retries on its own, whether or not the first copy has executed.
Retransmit(c) ==
  /\ wire' = WireWithout(c) \cup {c}
  /\ replies' = RepliesWithout(c)
  /\ Step("Resend", c.by, c.script)

-----------------------------------------------------------------------------
(* The two plain reads. *)

Lookup(c) ==
  /\ c.script = "lookup"
  /\ Run(c, "Lookup", entry,
         CASE entry.kind = "value" -> Found
           [] entry.kind = "lease" -> About("busy", entry.grant)
           [] entry.kind = "mark"  -> Code("marked")
           [] OTHER                -> Code("miss"))

Scan(c) ==
  /\ c.script = "scan"
  /\ Run(c, "Scan", entry, Code(IF entry = Empty THEN "miss" ELSE "listed"))

-----------------------------------------------------------------------------
(* The scripts, each in the order of the Lua file of the same name. *)

Acquire(c) ==
  LET g == Stamped(c.by)
      Reply(e, answer) == Run(c, "Acquire", e, answer)
  IN
  /\ c.script = "acquire"
  /\ IF entry.kind = "mark" /\ Rule("HonourMarks")
       THEN Reply(entry, Code("marked"))
     ELSE IF entry.held /\ entry.grant.token = c.by /\ Rule("KnowOwnToken")
       THEN Reply(entry, About("granted", entry.grant))
     ELSE IF entry.kind = "value" /\ c.mode # "load"
       THEN IF c.mode = "refresh" /\ (entry.version # c.version \/ entry.held)
            THEN Reply(entry, Code("busy"))
            ELSE Reply([entry EXCEPT !.grant = g, !.held = TRUE], About("granted", g))
     ELSE IF c.mode = "refresh"
       THEN Reply(entry, Code("busy"))
     ELSE IF entry.kind = "value" /\ Rule("LookAgain")
       THEN Reply(entry, Found)
     ELSE IF entry.kind = "lease" /\ c.mode = "load" /\ Rule("OneLease")
       THEN Reply([entry EXCEPT !.waited = TRUE], About("busy", entry.grant))
     ELSE Reply([Lease(g) EXCEPT !.waited = entry.waited], About("granted", g))

Renew(c) ==
  /\ c.script = "renew"
  /\ IF Holds(c.grant) THEN Run(c, "Renew", [entry EXCEPT !.old = FALSE], Code("done"))
                       ELSE Run(c, "Renew", entry, Code("fenced"))

Fill(c) ==
  LET allowed == \/ Holds(c.grant)
                 \/ ~Rule("Fence")
                 \/ ~Rule("MissingRefuses") /\ entry = Empty
                 \/ ~Rule("FenceRefreshes") /\ entry.kind = "value"
  IN
  /\ c.script = "fill"
  /\ IF allowed THEN Run(c, "Fill", Value(c.value, c.grant), Code("done"))
     ELSE Run(c, "Fill", entry, Code(IF entry.grant = c.grant THEN "done" ELSE "fenced"))

Release(c) ==
  /\ c.script = "release"
  /\ IF ~entry.held \/ (entry.grant.token # c.by /\ Rule("ReleaseOwn"))
       THEN Run(c, "Release", entry, Code("fenced"))
     ELSE IF entry.kind = "lease" \/ c.mode = "drop"
       THEN Run(c, "Release", Empty, Code("done"))
     ELSE Run(c, "Release", [entry EXCEPT !.grant = Backoff], Code("done"))

Shorten(c) ==
  /\ c.script = "shorten"
  /\ IF entry.kind = "value" /\ ~entry.short /\ (entry.version = c.version \/ ~Rule("ShortenByVersion"))
     THEN Run(c, "Shorten", [entry EXCEPT !.short = TRUE], Code("done"))
     ELSE Run(c, "Shorten", entry, Code("fenced"))

Invalidate(c) ==
  /\ c.script = "invalidate"
  /\ Run(c, "Invalidate",
         IF entry.kind = "lease" /\ ~Rule("InvalidateLeases") THEN entry
         ELSE IF Rule("InvalidateKeepsMarks") THEN Marks(entry.marks) ELSE Empty,
         Code("done"))

Mark(c) ==
  /\ c.script = "mark"
  /\ Run(c, "Mark",
         Marks(IF c.mode = "doubt" THEN (entry.marks \ {c.by}) \cup {Anonymous}
                                   ELSE entry.marks \cup {c.by}),
         Code("done"))

Unmark(c) ==
  /\ c.script = "unmark"
  /\ Run(c, "Unmark",
         IF entry.kind # "mark" /\ ~Rule("UnmarkRemovesValue") THEN entry
         ELSE IF Rule("UnmarkOwn") THEN Marks(entry.marks \ {c.by}) ELSE Empty,
         Code("done"))

Script(c) == \/ Lookup(c) \/ Scan(c) \/ Acquire(c) \/ Renew(c) \/ Fill(c) \/ Release(c)
             \/ Shorten(c) \/ Invalidate(c) \/ Mark(c) \/ Unmark(c)

RedisInit(warm) ==
  /\ entry = IF warm THEN Warm ELSE Empty
  /\ issued = {} /\ wire = {} /\ replies = {} /\ faults = 0
  /\ step = <<"Init", "", "">>

\* A release removes nobody's grant but its sender's.
ReleaseOnlyOwn == [][step'[1] = "Release" /\ entry' # entry => entry.grant.token = step'[2]]_entry
=============================================================================
