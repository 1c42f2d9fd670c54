------------------------------ MODULE Failover ------------------------------
(* One key and its Bloom filter on a primary that replicates asynchronously.  *)
(* A failover, or a restart from a snapshot, puts an earlier state of the     *)
(* data under a new identity. A store learns the identity by probing, and     *)
(* goes by it for Trust ticks. Commands run and answer in one step here;      *)
(* StaleTaskFence has what the network can do to them.                        *)
EXTENDS Rules

CONSTANTS Stores,    \* each starts with no view, as a new instance does, and reads
          Reads,     \* how many reads there are in all
          Write,     \* "invalidate" or "update"; the write creates the key if there is a filter
          Extra,     \* "none", "filter" for the Bloom guard, or "tier" for local copies
          Trust,     \* in ticks
          Patience   \* a store drops its copies when a primary has gone unconfirmed this long

VARIABLES origin,
          primary,   \* its data
          identity,  \* and its identity
          replica,   \* the primary's data as it was at some time
          deposed,   \* the data and identity of the primary before
          store, writer, reads,
          promised,  \* the newest value that a write which returned stands for
          since,     \* ticks since the last failover, counted up to Patience
          step

servers == <<primary, identity, replica, deposed>>
View == <<origin, servers, store, writer, reads, promised, since, faults>>
vars == <<View, step>>

Step(action, who) == step' = <<action, who>>

Empty == [kind |-> "empty", identity |-> 0, grant |-> 0, value |-> 0]
NoFilter == [identity |-> 0, has |-> FALSE]
Nothing == [some |-> FALSE]
Some(v) == [some |-> TRUE, value |-> v]

NoRead == [pc       |-> "idle",
           identity |-> 0,       \* the view that it goes by
           grant    |-> 0,
           value    |-> 0,
           promised |-> 0,       \* when it began
           exposed  |-> FALSE]   \* it overlaps the Trust ticks after a failover

Init ==
  /\ origin = 0 /\ identity = 1
  /\ primary = [entry |-> Empty, filter |-> NoFilter] /\ replica = primary /\ deposed = Nothing
  /\ store = [s \in Stores |-> [view   |-> 0,        \* the identity that it last saw
                                age    |-> Patience, \* since that probe was sent
                                probe  |-> Nothing,  \* a reply on its way
                                read   |-> NoRead,
                                copy   |-> Nothing,
                                ticket |-> FALSE,    \* the lookup under way may become a copy
                                stale  |-> FALSE]]
  /\ writer = "idle" /\ reads = 0 /\ promised = 0 /\ since = Patience /\ faults = 0
  /\ step = <<"Init", "">>

-----------------------------------------------------------------------------
(* Redis. *)

Replicate ==
  /\ faults < MaxFaults /\ replica' = primary
  /\ Step("Replicate", "")
  /\ UNCHANGED <<origin, primary, identity, deposed, store, writer, reads, promised, since, faults>>

Promote ==
  /\ Fault("failover")
  /\ primary' = replica /\ identity' = identity + 1 /\ since' = 0
  /\ deposed' = IF Assumed("OnePrimary") THEN Nothing ELSE Some([data |-> primary, identity |-> identity])
  /\ store' = [s \in Stores |-> [store[s] EXCEPT !.read.exposed = store[s].read.pc # "idle"]]
  /\ Step("Promote", "") /\ UNCHANGED <<origin, replica, writer, reads, promised>>

\* What a store may reach: the primary, or one that does not know that it was deposed.
Reachable == {[data |-> primary, identity |-> identity]} \cup IF deposed = Nothing THEN {} ELSE {deposed.value}

-----------------------------------------------------------------------------
(* Views. *)

Becomes(s, new) == store' = [store EXCEPT ![s] = new] /\ UNCHANGED <<origin, writer, promised, since, faults>>
Alone(s, new)   == Becomes(s, new) /\ UNCHANGED <<servers, reads>>
Void(t)         == [t EXCEPT !.copy = Nothing, !.ticket = FALSE]

Probe(s) ==
  /\ store[s].probe = Nothing
  /\ \E server \in Reachable : Alone(s, [store[s] EXCEPT !.probe = Some([identity |-> server.identity, age |-> 0])])
  /\ Step("Probe", s)

ProbeReturns(s) ==
  LET p == store[s].probe.value
      t == IF p.identity # store[s].view /\ Rule("IdentityVoidsCopies") THEN Void(store[s]) ELSE store[s]
  IN
  /\ store[s].probe # Nothing
  /\ Alone(s, [t EXCEPT !.probe = Nothing, !.view = p.identity, !.age = IF Rule("CountFromSend") THEN p.age ELSE 0])
  /\ Step("ProbeReturns", s)

Confirmed(s) == store[s].view # 0 /\ (store[s].age < Trust \/ ~Rule("ViewExpires"))
Trusts(view, other) == view = other \/ ~Rule("IdentityFence")

Tick ==
  /\ store' = [s \in Stores |->
       LET t == [store[s] EXCEPT !.age = Min(@ + 1, Patience),
                                 !.probe = IF @ = Nothing THEN @ ELSE [@ EXCEPT !.value.age = Min(@ + 1, Patience)]]
       IN IF t.age = Patience /\ Rule("SilenceVoidsCopies") THEN Void(t) ELSE t]
  /\ since' = Min(since + 1, Patience)
  /\ Step("Tick", "") /\ UNCHANGED <<origin, servers, writer, reads, promised, faults>>

-----------------------------------------------------------------------------
(* Reads. The view is checked when a read begins; its commands may run much later. *)

At(s, pc) == [store[s] EXCEPT !.read.pc = pc]
Answer(t, v) ==
  [t EXCEPT !.read = NoRead, !.ticket = FALSE,
            !.stale = v < t.read.promised /\ (~t.read.exposed \/ ~Assumed("OutsideTheWindow"))]

Begin(s) ==
  /\ store[s].read.pc = "idle" /\ reads < Reads /\ Confirmed(s)
  /\ Becomes(s, [store[s] EXCEPT !.ticket = (Extra = "tier"),
                   !.read = [NoRead EXCEPT !.pc = "lookup", !.identity = store[s].view,
                                           !.promised = promised, !.exposed = since < Trust]])
  /\ reads' = reads + 1
  /\ Step("Begin", s) /\ UNCHANGED servers

Lookup(s) ==
  /\ store[s].read.pc = "lookup"
  /\ \E server \in Reachable :
       LET e == server.data.entry IN
       Alone(s, IF e.kind = "value" /\ Trusts(store[s].read.identity, e.identity)
                THEN Answer([store[s] EXCEPT !.copy = IF store[s].ticket THEN Some(e.value) ELSE @], e.value)
                ELSE At(s, IF Extra = "filter" THEN "check" ELSE "acquire"))
  /\ Step("Lookup", s)

\* Value 0 is the key's absence.
BloomCheck(s) ==
  LET f == primary.filter
      rejects == f # NoFilter /\ ~f.has /\ (Trusts(store[s].read.identity, f.identity) \/ ~Rule("FenceFilters"))
  IN
  /\ store[s].read.pc = "check"
  /\ Alone(s, IF rejects THEN Answer(store[s], 0) ELSE At(s, "acquire"))
  /\ Step("BloomCheck", s)

\* A new grant differs from every one that is still stored or held.
Acquire(s) ==
  LET e == primary.entry
      r == store[s].read
      trusted == Trusts(r.identity, e.identity)
      taken == {e.grant, replica.entry.grant} \cup {store[t].read.grant : t \in Stores}
      grant == CHOOSE g \in 1..Reads : g \notin taken
  IN
  /\ r.pc = "acquire"
  /\ IF e.kind = "mark" /\ (Rule("HonourAnyMark") \/ r.identity = e.identity) THEN Alone(s, At(s, "load"))
     ELSE IF e.kind = "value" /\ (trusted \/ ~Rule("FenceAcquire")) THEN Alone(s, Answer(store[s], e.value))
     ELSE IF e.kind = "lease" /\ trusted THEN Alone(s, At(s, "load"))   \* it waits, and gives up
     ELSE /\ primary' = [primary EXCEPT !.entry = [Empty EXCEPT !.kind = "lease", !.identity = r.identity, !.grant = grant]]
          /\ Becomes(s, [At(s, "load") EXCEPT !.read.grant = grant])
          /\ UNCHANGED <<identity, replica, deposed, reads>>
  /\ Step("Acquire", s)

ReadOrigin(s) ==
  /\ store[s].read.pc = "load"
  /\ Alone(s, [At(s, "fill") EXCEPT !.read.value = origin]) /\ Step("ReadOrigin", s)

\* A revived lease lets a stale fill in. The value inherits the lease's identity, and so is never trusted.
Fill(s) ==
  LET e == primary.entry
      r == store[s].read
      value == [Empty EXCEPT !.kind = "value", !.value = r.value,
                             !.identity = IF Rule("InheritIdentity") THEN e.identity ELSE store[s].view]
  IN
  /\ r.pc = "fill"
  /\ primary' = IF e.kind = "lease" /\ e.grant = r.grant THEN [primary EXCEPT !.entry = value] ELSE primary
  /\ Becomes(s, Answer(store[s], r.value))
  /\ Step("Fill", s) /\ UNCHANGED <<identity, replica, deposed, reads>>

-----------------------------------------------------------------------------
(* The writer, and the builder. LocalTier and BloomGuard have their steps in full. *)

Writes(pc) == writer' = pc /\ UNCHANGED <<identity, replica, deposed, reads, since, faults>>
Added == IF primary.filter = NoFilter THEN NoFilter ELSE [primary.filter EXCEPT !.has = TRUE]
Announced == [s \in Stores |-> Void(store[s])]

Mark ==
  /\ writer = "idle" /\ Write = "update" /\ Writes("marked")
  /\ primary' = [entry |-> [Empty EXCEPT !.kind = "mark", !.identity = identity], filter |-> Added]
  /\ store' = Announced
  /\ Step("Mark", "writer") /\ UNCHANGED <<origin, promised>>

Commit ==
  /\ writer = (IF Write = "update" THEN "marked" ELSE "idle") /\ Writes("committed")
  /\ origin' = origin + 1
  /\ Step("Commit", "writer") /\ UNCHANGED <<primary, store, promised>>

Invalidate ==
  /\ writer = "committed" /\ Writes("done")
  /\ primary' = [entry |-> Empty, filter |-> Added] /\ store' = Announced /\ promised' = origin
  /\ Step("Invalidate", "writer") /\ UNCHANGED origin

Build(s) ==
  /\ Extra = "filter" /\ Confirmed(s) /\ primary.filter.identity # store[s].view
  /\ primary' = [primary EXCEPT !.filter = [identity |-> store[s].view, has |-> origin > 0 \/ writer = "marked"]]
  /\ Becomes(s, store[s])
  /\ Step("Build", s) /\ UNCHANGED <<identity, replica, deposed, reads>>

Next ==
  \/ \E s \in Stores : \/ Probe(s) \/ ProbeReturns(s) \/ Begin(s) \/ Lookup(s) \/ BloomCheck(s)
                       \/ Acquire(s) \/ ReadOrigin(s) \/ Fill(s) \/ Build(s)
  \/ Mark \/ Commit \/ Invalidate \/ Replicate \/ Promote \/ Tick

Spec == Init /\ [][Next]_vars

-----------------------------------------------------------------------------
(* The promise. *)

\* P1, P4 and P6, for every read but those that overlap the Trust ticks after a failover.
FreshOutsideTheWindow == \A s \in Stores : ~store[s].stale

\* A copy of a revived value, made in that window, is gone Patience ticks after the failover.
RevivedCopiesEnd ==
  since = Patience => \A s \in Stores : store[s].copy # Nothing => store[s].copy.value >= promised

\* Nothing stale is ever stored under the identity of the primary.
NothingLaundered ==
  primary.entry.kind = "value" /\ primary.entry.identity = identity => primary.entry.value >= promised

\* P2 survives a failover that keeps the mark.
MarkSurvives == [][primary.entry.kind = "mark" /\ primary'.entry.kind # "mark" => step'[1] \in {"Invalidate", "Promote"}]_primary

-----------------------------------------------------------------------------
(* Reachability: a config asks TLC to refute each of these. *)

NeverRevivesValue == ~(primary.entry.kind = "value" /\ primary.entry.value < promised)
NeverRevivesLease ==
  ~\E s \in Stores : /\ store[s].read.pc = "fill" /\ store[s].read.value < promised
                     /\ primary.entry.kind = "lease" /\ primary.entry.grant = store[s].read.grant
NeverLosesBit == ~(promised > 0 /\ primary.filter # NoFilter /\ ~primary.filter.has)
NeverRefills  == ~(identity > 1 /\ primary.entry.kind = "value" /\ primary.entry.identity = identity /\ promised > 0)
=============================================================================
