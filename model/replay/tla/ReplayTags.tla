----------------------------- MODULE ReplayTags -----------------------------
EXTENDS Tags, Sentences

Name(listed) == IF listed = EmptyList THEN "nothing" ELSE "version " \o ToString(listed.stamp)

RedisFacts ==
  MarkedBy("row", entry.marks) \cup MarkedBy("tag", tag.marks)
  \cup When(tag = Missing, {"tag is empty"})
  \cup When(tag.version # NoVersion, {"tag has " \o Name(tag.version)})
  \cup When(entry.kind = "empty", {"row is empty"})
  \cup When(entry.kind = "lease", {"row is leased to " \o entry.grant})
  \cup When(entry.kind = "value", {"row holds " \o V(entry.value), "row lists " \o Name(entry.listed)})
  \cup When(Servable, {"a hit gets " \o V(entry.value)})

\* With no tag to read, a follower that is handed no list goes straight on to its own load.
Checks(c, listed) == IF listed = NoList /\ Source = "loader" THEN Paused(c, "starting") ELSE Sends(c, "lookup tag")

CallerFacts(c) ==
  LET r == caller[c] IN
  CASE r.pc = "lookup"  -> Sends(c, "lookup row")
    [] r.pc = "check"   -> Checks(c, r.listed)
    [] r.pc = "follow"  -> When(caller[r.leader].pc = "return", Checks(c, caller[r.leader].listed))
    [] r.pc = "acquire" -> Sends(c, "acquire row")
    [] r.pc \in {"pin first", "pin after"} -> Sends(c, "tag_pin tag")
    [] r.pc \in {"load", "unleased"}       -> Paused(c, "starting")
    [] r.pc = "fill"    -> Sends(c, IF r.listed = NoList THEN "release row" ELSE "fill row")
    [] r.pc = "return"  -> Returning(c, V(r.value))
    [] OTHER -> {}

WriterFacts(w) ==
  CASE writer[w].pc = "mark"   -> Sends(w, "mark tag")
    [] writer[w].pc = "commit" -> Paused(w, "writing")
    [] writer[w].pc = "finish" -> Sends(w, CASE w = "commit-key" -> "unmark row" [] w = "invalidate-key" -> "invalidate row"
                                             [] OTHER -> "tag_renew tag")
    [] OTHER -> {}

Facts == RedisFacts \cup UNION {CallerFacts(c) : c \in Callers} \cup UNION {WriterFacts(w) : w \in Writers}

Action == step'[1]
Who    == step'[2]

Returned ==
  When(Action \in {"TagRenew", "Unmark", "Invalidate"}, Returning(Who, IF writer[Who].value = 0 THEN "an error" ELSE "nil"))

Script == [Mark |-> "mark", TagPin |-> "tag_pin", TagRenew |-> "tag_renew"]
Label == IF Action = "LateCopy" THEN step' \o <<Script[(CHOOSE copy \in late \ late' : TRUE)[1]]>> ELSE step'

\* A call returns as soon as it has its answer.
ReturnsAtOnce == Answers # {} => Action = "Return"
\* The callers are alike, so a begins first.
InOrder == Who = "b" => caller["a"].pc # "idle"
\* Unless it finds a value, a lookup is run together with the read of the key's tag.
ReadsTagWithMiss == Action \in {"Lookup", "Join"} /\ entry.kind # "value" /\ SeesMarkedTag(Who) => caller'[Who].pc = "unleased"
\* A caller that began before the flight checks no tag. The spec has the flight stand for it.
JoinsLate == Action = "Join" => caller[Who].pc = "idle"

\* What only the promise reads is left out.
ReplaySpec == Spec
ReplayView == <<origin, entry, tag, births, late, [c \in Callers |-> [caller[c] EXCEPT !.promised = 0, !.origin = 0]], writer, faults>>

Edge ==
  /\ ReturnsAtOnce /\ InOrder /\ ReadsTagWithMiss /\ JoinsLate
  /\ PrintEdge(ReplayView, ReplayView', Label, Facts' \cup Returned)
InitialEdge == PrintInitial(ReplayView, step, Facts)
=============================================================================
