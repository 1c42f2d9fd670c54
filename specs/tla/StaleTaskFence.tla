--------------------------- MODULE StaleTaskFence ---------------------------
(* Fills, refreshes and TTL shortening of one key, against every kind of      *)
(* write, over a network that loses, repeats and delays commands. Each task   *)
(* is one call, on an instance of its own; SingleFlight has the sharing.      *)
(* The origin holds a counter, so a greater value is a newer one.             *)
EXTENDS Redis

CONSTANTS Tasks,      \* names from the table below
          StartWarm   \* whether a value is cached at the start

Role(t) ==
  CASE t \in {"get1", "get2", "get3"}     -> "get"
    [] t = "early"                        -> "early"       \* a Get whose hit starts a refresh
    [] t = "shorten"                      -> "shorten"     \* a Get whose hit cuts the TTL
    [] t = "refresh"                      -> "refresh"
    [] t = "set"                          -> "set"
    [] t \in {"update1", "update2"}       -> "update"
    [] t \in {"invalidate1", "invalidate2"} -> "invalidate" \* a commit, then Invalidate
    [] t = "clear"                        -> "clear"       \* a commit, then Clear

Reads(t) == Role(t) \in {"get", "early", "shorten"}

VARIABLES origin,
          task,
          doubt,     \* writers that failed or crashed, whose commit may still land
          promised,  \* the newest value that a write which returned nil stands for
          shown,     \* the newest value that a read has returned
          markLost   \* Redis lost a mark before its writer's commit

history == <<promised, shown, markLost>>
View == <<redis, network, faults, origin, task, doubt, history>>
vars == <<View, step>>

Idle == [pc       |-> "idle",
         grant    |-> NoGrant,
         value    |-> 0,       \* loaded, to be set, or committed
         version  |-> "",      \* of the hit that started a background task
         calling  |-> FALSE,   \* the user's call has not returned
         promised |-> 0,       \* promised and shown when the call began
         shown    |-> 0,
         stale    |-> FALSE,   \* the answer was older than the one, or the other
         inverted |-> FALSE]

Init ==
  /\ RedisInit(StartWarm)
  /\ origin = 0 /\ task = [t \in Tasks |-> Idle] /\ doubt = {}
  /\ promised = 0 /\ shown = 0 /\ markLost = FALSE

-----------------------------------------------------------------------------
(* A task's move is its next state, the commands that it sends, and what it   *)
(* returns to the user. While a command is out, pc is mostly its name.        *)

Move(s, send) == [state |-> s, send |-> send, shown |-> 0, promised |-> 0]
At(s, pc)     == Move([s EXCEPT !.pc = pc], {})
Send(s, c)    == Move([s EXCEPT !.pc = c.script], {c})
Also(m, c)    == [m EXCEPT !.send = @ \cup {Unawaited(c)}]
End(s)        == Move([Idle EXCEPT !.pc = "done", !.version = s.version,
                                   !.stale = s.stale, !.inverted = s.inverted], {})

\* Move m, in which a read returns v.
Answer(m, s, v) ==
  [m EXCEPT !.shown = v,
            !.state = [@ EXCEPT !.calling = FALSE, !.promised = 0, !.shown = 0,
                                !.stale = v < s.promised, !.inverted = v < s.shown]]
Loaded(t, s) == IF Reads(t) /\ s.calling THEN Answer(End(s), s, s.value) ELSE End(s)

Make(t, m, onWire) ==
  /\ task' = [task EXCEPT ![t] = m.state]
  /\ wire' = onWire \cup m.send
  /\ shown' = Max(shown, m.shown)
  /\ promised' = Max(promised, m.promised)

AcquireBy(t, mode, version) == [Command("acquire", t) EXCEPT !.mode = mode, !.version = version]
FillBy(t, g, v)             == [Command("fill", t) EXCEPT !.grant = g, !.value = v]
ReleaseBy(t, mode)          == [Command("release", t) EXCEPT !.mode = mode]

AfterLookup(t, s, a) ==
  LET seen == [s EXCEPT !.version = a.version] IN
  CASE a.code = "value" /\ (Role(t) = "get" \/ (Role(t) = "early" /\ a.grant # NoGrant)) ->
         Answer(End(s), s, a.value)
    [] a.code = "value" /\ Role(t) = "early" /\ a.grant = NoGrant ->
         Answer(Send(seen, AcquireBy(t, "refresh", a.version)), s, a.value)
    [] a.code = "value" /\ Role(t) = "shorten" ->
         Answer(Send(seen, [Command("shorten", t) EXCEPT !.version = a.version]), s, a.value)
    [] a.code \in {"marked", "failed"} -> At(s, "load")
    [] OTHER -> IF Rule("GrantFirst") THEN Send(s, AcquireBy(t, "load", "")) ELSE At(s, "load")

AfterAcquire(t, s, a) ==
  LET holder == [s EXCEPT !.grant = a.grant]
      goOn   == IF Reads(t) /\ s.calling THEN At(s, "load") ELSE End(s)
  IN
  CASE a.code = "granted" -> IF Role(t) = "set" \/ ~Rule("GrantFirst")
                             THEN Send(holder, FillBy(t, a.grant, s.value)) ELSE At(holder, "load")
    [] a.code = "value"   -> Answer(End(s), s, a.value)
    [] a.code = "busy"    -> IF s.calling THEN At(s, "waiting") ELSE End(s)
    [] a.code = "marked"  -> goOn
    [] a.code = "failed"  -> \* it may have executed
                             Also(goOn, ReleaseBy(t, IF Role(t) = "set" THEN "drop" ELSE "keep"))

\* What the code does, by itself, once it has answer a to the task's command.
After(t, a) ==
  LET s == task[t]
      failed == a = Failed
  IN
  CASE s.pc = "lookup"  -> AfterLookup(t, s, a)
    [] s.pc = "acquire" -> AfterAcquire(t, s, a)
    [] s.pc = "fill"    -> IF failed THEN Also(Loaded(t, s), ReleaseBy(t, "drop"))
                           ELSE IF a.code = "done" THEN Loaded(t, s)
                           \* A late copy of its acquire may have left a lease.
                           ELSE Move([s EXCEPT !.pc = "fenced"], {ReleaseBy(t, "drop")})
    [] s.pc = "fenced"  -> Loaded(t, s)
    [] s.pc \in {"release", "shorten", "doubt"} -> End(s)
    [] s.pc = "mark"    -> IF failed /\ Rule("NoMarkNoWrite")
                           THEN Also(End(s), Command("unmark", t)) ELSE At(s, "write")
    [] s.pc = "scan"    -> IF failed THEN End(s)
                           ELSE IF a.code = "listed" THEN Send(s, Command("invalidate", t))
                           ELSE [End(s) EXCEPT !.promised = s.value]
    [] s.pc \in {"invalidate", "unmark"} ->
         \* A failure returns an error and promises nothing. Backlog has the retries.
         IF failed THEN End(s) ELSE [End(s) EXCEPT !.promised = s.value]

-----------------------------------------------------------------------------
(* Calls, loaders and writers. *)

Local(t, m) == Make(t, m, wire) /\ UNCHANGED <<redis, replies, markLost>>

Begin(t) ==
  LET s == [task[t] EXCEPT !.calling = TRUE] IN
  /\ \/ /\ s.pc = "idle" /\ Reads(t)
        /\ Local(t, Send([s EXCEPT !.promised = promised, !.shown = shown], Command("lookup", t)))
     \/ /\ s.pc = "idle" /\ Role(t) = "refresh"
        /\ Local(t, Send(s, AcquireBy(t, "force", "")))
     \/ /\ s.pc = "idle" /\ Role(t) = "set"
        /\ Local(t, Send([s EXCEPT !.value = origin], AcquireBy(t, "force", "")))
     \/ /\ s.pc = "idle" /\ Role(t) = "update"
        /\ Local(t, IF Rule("Mark") THEN Send(s, Command("mark", t)) ELSE At(s, "write"))
     \/ /\ s.pc = "saved"
        /\ Local(t, Send([s EXCEPT !.value = origin],
                         Command(IF Role(t) = "clear" THEN "scan" ELSE "invalidate", t)))
  /\ Step("Begin", t, Role(t))
  /\ UNCHANGED <<origin, doubt, faults>>

\* The flight is woken, or its poll is due.
Poll(t) ==
  /\ task[t].pc = "waiting"
  /\ Local(t, Send(task[t], AcquireBy(t, "load", "")))
  /\ Step("Poll", t, "") /\ UNCHANGED <<origin, doubt, faults>>

GiveUp(t) ==
  /\ task[t].pc = "waiting" /\ Fault("giveup")
  /\ Local(t, At(task[t], "load"))
  /\ Step("GiveUp", t, "") /\ UNCHANGED <<origin, doubt>>

ReadOrigin(t) ==
  /\ task[t].pc = "load"
  /\ \E v \in IF Assumed("LoaderIsCurrent") THEN {origin} ELSE 0..origin :
       Local(t, At([task[t] EXCEPT !.value = v], "loaded"))
  /\ Step("ReadOrigin", t, "") /\ UNCHANGED <<origin, doubt, faults>>

LoaderReturns(t) ==
  LET s == task[t] IN
  /\ s.pc = "loaded"
  /\ Local(t, IF s.grant # NoGrant THEN Send(s, FillBy(t, s.grant, s.value))
              ELSE IF Rule("GrantFirst") THEN Loaded(t, s)
              ELSE Send(s, AcquireBy(t, "load", "")))
  /\ Step("LoaderReturns", t, "") /\ UNCHANGED <<origin, doubt, faults>>

\* An error keeps a value under refresh. "Not found", where absence is not cached, drops it.
LoaderFails(t, kind) ==
  LET s == task[t] IN
  /\ s.pc = "load" /\ Fault(kind)
  /\ Local(t, IF s.grant = NoGrant THEN End(s)
              ELSE Send(s, ReleaseBy(t, IF kind = "notfound" THEN "drop" ELSE "keep")))
  /\ Step("LoaderFails", t, kind) /\ UNCHANGED <<origin, doubt>>

\* The timer of a running loader or write. Nothing depends on the reply.
RenewalDue(t) ==
  LET s == task[t] IN
  /\ Fault("renewal")
  /\ \/ /\ s.pc \in {"load", "loaded"} /\ s.grant # NoGrant
        /\ Local(t, Also(At(s, s.pc), [Command("renew", t) EXCEPT !.grant = s.grant]))
     \/ /\ s.pc \in {"write", "committed"}
        /\ Local(t, Also(At(s, s.pc), Command("mark", t)))
  /\ Step("RenewalDue", t, "") /\ UNCHANGED <<origin, doubt>>

\* Set stores what it is handed, so it is only as fresh as its caller makes it.
SetUndisturbed == Assumed("SetIsCurrent") => \A t \in Tasks : Role(t) = "set" => task[t].pc # "acquire"

Commit(t) ==
  /\ SetUndisturbed
  /\ origin' = origin + 1
  /\ \/ /\ task[t].pc = "write"
        /\ Local(t, At([task[t] EXCEPT !.value = origin + 1], "committed")) /\ UNCHANGED doubt
     \/ /\ task[t].pc = "idle" /\ Role(t) \in {"invalidate", "clear"}
        /\ Local(t, At(task[t], "saved")) /\ UNCHANGED doubt
     \/ /\ t \in doubt /\ doubt' = doubt \ {t}
        /\ UNCHANGED <<redis, network, task, history>>
  /\ Step("Commit", t, "") /\ UNCHANGED faults

WriteReturns(t) ==
  LET s == task[t] IN
  /\ \/ s.pc = "committed" /\ Local(t, Send(s, Command("unmark", t))) /\ UNCHANGED doubt
     \/ /\ s.pc = "write" /\ ~Assumed("WriteHasCommitted") /\ doubt' = doubt \cup {t}
        /\ Local(t, Send([s EXCEPT !.value = origin + 1], Command("unmark", t)))
  /\ Step("WriteReturns", t, "") /\ UNCHANGED <<origin, faults>>

\* write returns an error or panics, with its commit made or still on its way.
WriteFails(t) ==
  LET s == task[t]
      c == IF Rule("DoubtMark") THEN [Command("mark", t) EXCEPT !.mode = "doubt"] ELSE Command("unmark", t)
  IN
  /\ s.pc \in {"write", "committed"} /\ Fault("writeerror")
  /\ doubt' = IF s.pc = "write" THEN doubt \cup {t} ELSE doubt
  /\ Local(t, Move([s EXCEPT !.pc = "doubt"], {c}))
  /\ Step("WriteFails", t, "") /\ UNCHANGED origin

\* What the task had already sent may still land.
Crash(t) ==
  /\ task[t].pc \notin {"idle", "saved", "lookup", "done"} /\ Fault("crash")
  /\ doubt' = IF task[t].pc = "write" THEN doubt \cup {t} ELSE doubt
  /\ Make(t, End(task[t]), {IF c.by = t THEN Unawaited(c) ELSE c : c \in wire})
  /\ replies' = {r \in replies : r.to.by # t}
  /\ Step("Crash", t, "") /\ UNCHANGED <<redis, origin, markLost>>

-----------------------------------------------------------------------------
(* Redis and the network. *)

Execute(c) == Script(c) /\ UNCHANGED <<faults, origin, task, doubt, history>>

Deliver(r) ==
  /\ Make(r.to.by, After(r.to.by, r.answer), wire)
  /\ replies' = replies \ {r}
  /\ Step("Deliver", r.to.by, r.to.script)
  /\ UNCHANGED <<redis, faults, origin, doubt, markLost>>

\* The command or its reply is lost, or just slow, and the call fails.
Timeout(c) ==
  /\ Fault("timeout")
  /\ Make(c.by, After(c.by, Failed), IF c.script \in {"lookup", "scan"} THEN wire \ {c} ELSE WireWithout(c))
  /\ replies' = RepliesWithout(c)
  /\ Step("Timeout", c.by, c.script)
  /\ UNCHANGED <<redis, origin, doubt, markLost>>

Resend(c) ==
  /\ c.script \notin {"lookup", "scan"} /\ Fault("resend") /\ Retransmit(c)
  /\ UNCHANGED <<redis, origin, task, doubt, history>>

Uncommitted == {t \in Tasks : task[t].pc \in {"mark", "write"}}

\* Eviction, a flush, the end of a TTL, or a lease or mark that was not renewed in time.
Evict ==
  /\ entry # Empty /\ Fault("evict")
  /\ entry' = Empty
  /\ markLost' = (markLost \/ (entry.kind = "mark" /\ Uncommitted \cup doubt # {}))
  /\ Step("Evict", "", "")
  /\ UNCHANGED <<issued, network, origin, task, doubt, promised, shown>>

\* A refresh grant or a backoff runs out, and the value stays.
GrantExpires ==
  /\ entry.kind = "value" /\ entry.held /\ Fault("lapse")
  /\ entry' = [entry EXCEPT !.grant = NoGrant, !.held = FALSE]
  /\ Step("GrantExpires", "", "")
  /\ UNCHANGED <<issued, network, origin, task, doubt, history>>

\* A mark that nobody renews runs out. By then a commit in doubt has landed or never will.
MarkExpires(m) ==
  /\ m \in entry.marks /\ (IF m = Anonymous THEN TRUE ELSE task[m].pc \in {"doubt", "done"})
  /\ entry' = Marks(entry.marks \ {m})
  /\ doubt' = {t \in doubt : Assumed("CommitInTime") => entry'.marks \cap {t, Anonymous} # {}}
  /\ Step("MarkExpires", m, "")
  /\ UNCHANGED <<issued, network, faults, origin, task, history>>

Next ==
  \/ \E t \in Tasks :
       \/ Begin(t) \/ Poll(t) \/ GiveUp(t) \/ ReadOrigin(t) \/ LoaderReturns(t)
       \/ LoaderFails(t, "loaderror") \/ LoaderFails(t, "notfound") \/ RenewalDue(t)
       \/ Commit(t) \/ WriteReturns(t) \/ WriteFails(t) \/ Crash(t)
       \/ \E c \in Pending(t) : Timeout(c) \/ Resend(c)
  \/ \E c \in wire : Execute(c)
  \/ \E r \in replies : Deliver(r)
  \/ Evict \/ GrantExpires \/ \E m \in entry.marks : MarkExpires(m)

Spec == Init /\ [][Next]_vars

-----------------------------------------------------------------------------
(* The promise. *)

\* P1: no read is older than a write that had returned nil when the read began.
Fresh == \A t \in Tasks : ~task[t].stale

\* Nor older than a read that had returned by then. No read can be newer than the
\* origin, so with Fresh this orders all reads and writes by their commits.
NoInversion == \A t \in Tasks : ~task[t].inverted

\* P2.
Linearizable ==
  (\A t \in Tasks : Role(t) \notin {"invalidate", "clear"}) /\ ~markLost => Fresh /\ NoInversion

\* Why P2 holds: nothing is cached, or can be, while an Update's commit may land.
MarkedAtCommit ==
  ~markLost /\ (doubt # {} \/ \E t \in Tasks : task[t].pc = "write") => entry.kind = "mark"

\* P4: nothing installs or revives what a returned write has replaced.
NoStaleEntry == entry.kind = "value" => entry.value >= promised

\* P4: a TTL is cut only on the value that the task saw.
ShortenHitsItsValue == entry.short => task["shorten"].version = entry.version

-----------------------------------------------------------------------------
(* Reachability: a config asks TLC to refute each of these, which shows that  *)
(* the checks above did meet the case.                                        *)

Answered(script, code) == \E r \in replies : r.to.script = script /\ r.answer.code = code

NeverFencesStaleFill ==
  ~\E r \in replies : r.to.script = "fill" /\ r.answer.code = "fenced" /\ r.to.value < promised
NeverLateLease ==
  ~\E t \in Tasks : task[t].pc = "fill" /\ entry.kind = "lease" /\ entry.grant.token = t /\ entry.grant # task[t].grant
NeverRefreshes == ~(entry.version = "early" /\ entry.value > 0)
NeverSparesNewerValue == ~(Answered("shorten", "fenced") /\ entry.kind = "value" /\ entry.value > 0)
NeverTwoMarks == Cardinality(entry.marks) < 2
NeverCachesAfterDoubt == ~(entry.value > promised /\ \A t \in Tasks : task[t].pc = "done")
=============================================================================
