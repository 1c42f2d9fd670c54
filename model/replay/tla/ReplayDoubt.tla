---------------------------- MODULE ReplayDoubt -----------------------------
EXTENDS Doubt, Sentences

SendsMark(who, life) == Sends(who, "a mark for " \o ToString(life))

WriterFacts(w) ==
  When(Writing(w), Paused(w, "writing"))
  \cup When(Writing(w) /\ writer[w].due = 0, SendsMark(w, MarkLife))
  \cup When(writer[w].pc = "failed", SendsMark(w, MarkTTL))

Facts ==
  UNION {WriterFacts(w) : w \in Writers}
  \cup {"row is marked by " \o t \o " for " \o ToString(marks[t]) : t \in {u \in Tokens : marks[u] > 0}}
  \cup When(cached # "nothing", {"row is " \o cached})
  \cup When(backlog # Settled, {"the " \o backlog.owes \o " is owed"})
  \cup When(attempt # NoAttempt /\ ~attempt.landed,
            IF attempt.kind = "mark" THEN SendsMark("attempt", attempt.life) ELSE Sends("attempt", "an invalidation"))

Action == step'[1]

Returned == When(Action \in {"MarkInDoubt", "Postpone"}, Returning(step'[2], "an error"))
Label == IF Action = "Postpone" /\ <<marks, cached>>' # <<marks, cached>> THEN step' \o <<"landed">> ELSE step'

\* The code retries at its beat, and the replay ends each tick with one.
RetryIsDue == step[1] = "Tick" /\ backlog.owes = "key" /\ attempt = NoAttempt
RetriesAtBeat == Action = "Retry" => RetryIsDue
\* A write or a Clear that fails is a new debt, which PostponeAnother and Overflow stand for.
OnlyMarksFail == Action = "AttemptFails" => attempt.kind = "mark"

ReplaySpec == Spec
ReplayView == <<View, RetryIsDue>>

Edge == RetriesAtBeat /\ OnlyMarksFail /\ PrintEdge(ReplayView, ReplayView', Label, Facts' \cup Returned)
=============================================================================
