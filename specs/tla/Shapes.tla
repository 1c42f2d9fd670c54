------------------------------- MODULE Shapes -------------------------------
(* One key that two releases read, each with its own shape of value. A reader *)
(* that finds no usable body of its own carries the other shape's body into   *)
(* its fill. Tags shows that no version of a tag comes back, so a flag says   *)
(* whether a body's tag is current. Deadlines are countdowns, in ticks.       *)
EXTENDS Rules

CONSTANTS TTL,
          Write   \* what follows the commit: "invalidate", "tag" or "refresh"; or "update", which marks first

VARIABLES origin,
          entry,
          reader,   \* one for each shape, which reads again and again
          writer,
          step

View == <<origin, entry, reader, writer, faults>>
vars == <<View, step>>

Step(action, who) == step' = <<action, who>>
Down(ticks) == Max(ticks, 1) - 1

Shapes == {"old", "new"}
Other(s) == IF s = "old" THEN "new" ELSE "old"

NoBody == [value   |-> 99,
           current |-> FALSE,
           left    |-> 0]   \* of the TTL that it was first stored with; only the promise reads it
Empty == [kind   |-> "empty",   \* or "lease", "value", "mark", or "foreign" for a value of another identity
          holder |-> "",
          bodies |-> [s \in Shapes |-> NoBody],
          ends   |-> 0]
Idle == [pc      |-> "idle",
         same    |-> FALSE,    \* the entry still has the version that its lookup found
         own     |-> NoBody,
         carried |-> NoBody,
         ends    |-> 0]        \* of the entry that the carried body came from

Init ==
  /\ origin = 0 /\ entry = Empty /\ reader = [s \in Shapes |-> Idle]
  /\ writer = (IF Write = "update" THEN "mark" ELSE "commit") /\ faults = 0 /\ step = <<"Init", "">>

Usable(s) == entry.kind = "value" /\ entry.bodies[s].current
Loaded == [value |-> origin, current |-> TRUE, left |-> TTL]
Carrying(r, s) == [r EXCEPT !.carried = entry.bodies[Other(s)], !.ends = entry.ends]

\* Every change of the entry gives it another version.
Stores(e, readers) == entry' = e /\ reader' = [s \in Shapes |-> [readers[s] EXCEPT !.same = FALSE]]

-----------------------------------------------------------------------------
(* Reads. *)

With(s, r) == [reader EXCEPT ![s] = r]
Reads(action, s) == Step(action, s) /\ UNCHANGED <<origin, writer>>

Lookup(s) ==
  LET r == [Idle EXCEPT !.pc = "acquire", !.same = entry.kind = "value"] IN
  /\ reader[s].pc = "idle" /\ ~Usable(s)
  /\ reader' = With(s, IF entry.kind = "value" /\ ~Rule("CarryFromAcquire") THEN Carrying(r, s) ELSE r)
  /\ Reads("Lookup", s) /\ UNCHANGED <<entry, faults>>

\* The reply has the entry that was replaced, unless it is the reply to a resent command.
Acquire(s) ==
  LET r == [reader[s] EXCEPT !.pc = "load"]
      replaces == (entry.kind = "value" /\ r.same) \/ (entry.kind = "foreign" /\ ~Rule("CarryOnlyTrusted"))
      Granted(new) == Stores([Empty EXCEPT !.kind = "lease", !.holder = s], With(s, new))
  IN
  /\ reader[s].pc = "acquire" /\ Reads("Acquire", s)
  /\ IF replaces THEN (Granted(Carrying(r, s)) /\ UNCHANGED faults) \/ (Granted(r) /\ Fault("resend"))
     ELSE IF entry.kind \in {"empty", "foreign"} THEN Granted(r) /\ UNCHANGED faults
     ELSE reader' = With(s, Idle) /\ UNCHANGED <<entry, faults>>

\* If the old entry's deadline has passed by the end of the load, its body is left out.
Load(s) ==
  LET r == reader[s] IN
  /\ r.pc = "load" /\ reader' = With(s, [r EXCEPT !.pc = "fill", !.own = Loaded, !.carried = IF r.ends = 0 THEN NoBody ELSE @])
  /\ Reads("Load", s) /\ UNCHANGED <<entry, faults>>

\* If the old entry's deadline has passed since the load, the new one ends at once.
Fill(s) ==
  LET r == reader[s]
      carries == r.carried # NoBody
      other == IF ~carries THEN NoBody
               ELSE IF Rule("CarryKeepsVersions") THEN r.carried ELSE [r.carried EXCEPT !.current = r.own.current]
      filled == [kind |-> "value", holder |-> "", ends |-> IF carries /\ Rule("KeepDeadline") THEN r.ends ELSE TTL,
                 bodies |-> [t \in Shapes |-> IF t = s THEN r.own ELSE other]]
  IN
  /\ r.pc = "fill" /\ Reads("Fill", s) /\ UNCHANGED faults
  /\ IF entry.holder = s THEN Stores(IF filled.ends = 0 THEN Empty ELSE filled, With(s, Idle))
     ELSE reader' = With(s, Idle) /\ UNCHANGED entry

-----------------------------------------------------------------------------
(* The write. *)

Writes(from, to, action) == writer = from /\ writer' = to /\ Step(action, "writer") /\ UNCHANGED faults
Finishes(kind, action) == Write = kind /\ Writes("finish", "done", action) /\ UNCHANGED origin

Mark       == Writes("mark", "commit", "Mark") /\ Stores([Empty EXCEPT !.kind = "mark"], reader) /\ UNCHANGED origin
Commit     == Writes("commit", "finish", "Commit") /\ origin' = 1 /\ UNCHANGED <<entry, reader>>
Unmark     == Finishes("update", "Unmark") /\ Stores(Empty, reader)
Invalidate == Finishes("invalidate", "Invalidate") /\ Stores(Empty, reader)

Outdated(body) == [body EXCEPT !.current = FALSE]

TagRenew ==
  /\ Finishes("tag", "TagRenew")
  /\ entry' = [entry EXCEPT !.bodies = [s \in Shapes |-> Outdated(@[s])]]
  /\ reader' = [s \in Shapes |-> [reader[s] EXCEPT !.own = Outdated(@), !.carried = Outdated(@)]]

\* Set, Refresh or an early reload, from its acquire to its fill.
Refresh ==
  LET keeps == Usable("old") /\ ~Rule("RefreshStoresAlone") IN
  /\ Finishes("refresh", "Refresh")
  /\ Stores([kind |-> "value", holder |-> "", ends |-> IF keeps THEN entry.ends ELSE TTL,
             bodies |-> [s \in Shapes |-> IF s = "new" THEN Loaded ELSE IF keeps THEN entry.bodies[s] ELSE NoBody]], reader)

-----------------------------------------------------------------------------
(* Faults, and time. *)

Happens(action) == Step(action, "") /\ UNCHANGED <<origin, writer>>

Evict == entry.kind \in {"lease", "value"} /\ Fault("evict") /\ Stores(Empty, reader) /\ Happens("Evict")

\* The new primary has a value from before the write.
Promote ==
  /\ entry.kind # "mark" /\ Fault("failover") /\ Happens("Promote")
  /\ Stores([kind |-> "foreign", holder |-> "", ends |-> TTL, bodies |-> [s \in Shapes |-> [Loaded EXCEPT !.value = 0]]], reader)

Older(body) == [body EXCEPT !.left = Down(@)]

Tick ==
  LET readers == [s \in Shapes |-> [reader[s] EXCEPT !.carried = Older(@), !.ends = IF Rule("AbsoluteDeadline") THEN Down(@) ELSE @]] IN
  /\ IF entry.ends = 1 THEN Stores(Empty, readers)
     ELSE entry' = [entry EXCEPT !.ends = Down(@), !.bodies = [s \in Shapes |-> Older(@[s])]] /\ reader' = readers
  /\ Happens("Tick") /\ UNCHANGED faults

Next ==
  \/ \E s \in Shapes : Lookup(s) \/ Acquire(s) \/ Load(s) \/ Fill(s)
  \/ Mark \/ Commit \/ Unmark \/ Invalidate \/ TagRenew \/ Refresh \/ Evict \/ Promote \/ Tick

Spec == Init /\ [][Next]_vars

-----------------------------------------------------------------------------
(* The promise. *)

Hits == {entry.bodies[s] : s \in {s \in Shapes : Usable(s)}}

Linearizable == \A body \in Hits : body.value = origin   \* more than P2 asks
Fresh        == writer = "done" => Linearizable          \* P1
NoLongerLife == \A body \in Hits : entry.ends <= body.left

-----------------------------------------------------------------------------
(* Reachability: a config asks TLC to refute each of these. *)

NeverHitsBoth    == ~(writer = "done" /\ \A s \in Shapes : Usable(s))
NeverFencesCarry == \A s \in Shapes : ~(writer = "done" /\ reader[s].pc = "fill" /\ reader[s].carried.value = 0)
=============================================================================
