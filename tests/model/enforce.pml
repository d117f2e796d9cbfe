/*
 * `keys: enforce` for one key: two owners, the reconciler, a person, and the service.
 *
 * The clock may tick between any two steps, so every process can pause anywhere and for any time.
 * An owner may crash between any two steps, and a commit may be lost, or only its answer.
 *
 * It assumes what docs/idempotency.md says that `enforce` assumes. Each macro takes out one guard,
 * and SPIN then finds a violation:
 *
 *   NO_CLOCK_CHECK   an owner writes without reading the clock first
 *   NO_TOKEN         a change to a record does not say which claim it is about
 *   SETTLE=0         reconcile.settle does not cover the time that a request can be on its way
 *
 *   spin -run [-DMACRO] enforce.pml
 */

#define OWNERS 2
#define TOTAL 1  /* timeout.total, in ticks */
#define GRACE 1  /* what the lease adds to it */
#define WINDOW 2 /* from an owner's look at the clock until its request is applied or gone */
#ifndef SETTLE
#define SETTLE WINDOW
#endif
#define END_OF_TIME (2 * (TOTAL + GRACE + WINDOW) + 1)

mtype = { FREE, IN_FLIGHT, DONE, UNKNOWN, UNSENT, ON_ITS_WAY, APPLIED, REFUSED, DROPPED };

byte now;

/* The key's record. */
mtype state = FREE;
byte token;
byte ended; /* in flight: the end of the lease; unknown: when the attempt ended */

/* Each owner's request. */
mtype request[OWNERS] = UNSENT;
byte gone_by[OWNERS];
bool told_failed[OWNERS];

byte effects;

#define is_unknown (state == UNKNOWN || (state == IN_FLIGHT && now >= ended))
#define is_overdue(i) (request[i] == ON_ITS_WAY && now + 1 >= gone_by[i])
#ifdef NO_TOKEN
#define is_owned_by(t) (state == IN_FLIGHT || state == UNKNOWN)
#else
#define is_owned_by(t) ((state == IN_FLIGHT || state == UNKNOWN) && token == t)
#endif

/* One statement of the ledger's: rsp_query_settle(). */
inline commit(claim, next) {
    d_step {
        if
        :: is_owned_by(claim) ->
            state = next;
            ended = (next == UNKNOWN -> now : 0);
            token = (next == UNKNOWN -> token : 0);
            assert(next != FREE || effects == 0)
        :: else
        fi
    }
}

inline tell_failed() {
    d_step { assert(request[me] != APPLIED); told_failed[me] = true }
}

inline tell_succeeded() {
    assert(effects == 1)
}

inline may_crash() {
    if
    :: goto stopped
    :: skip
    fi
}

proctype owner(byte me) {
    byte deadline;
    mtype next;

    deadline = now + TOTAL; /* Before the claim, so that the lease outlasts it. */
    if
    :: atomic { state == FREE -> state = IN_FLIGHT; token = me + 1; ended = now + TOTAL + GRACE }
    :: atomic { state == DONE -> tell_succeeded() }; goto stopped
    :: state == IN_FLIGHT || state == UNKNOWN -> goto stopped /* 409 or 502: unknown */
    :: tell_failed(); goto stopped                            /* The claim's commit was lost. */
    fi;
    may_crash();

    if
    :: tell_failed(); next = FREE; goto settle /* Only the answer to that commit was lost. */
#ifdef NO_CLOCK_CHECK
    :: now < deadline;
       atomic { request[me] = ON_ITS_WAY; gone_by[me] = now + WINDOW }
#else
    :: atomic { now < deadline -> request[me] = ON_ITS_WAY; gone_by[me] = now + WINDOW }
#endif
    fi;
    may_crash();

    if
    :: request[me] == APPLIED -> next = DONE; tell_succeeded()
    :: request[me] == REFUSED -> next = FREE; tell_failed()
    :: next = UNKNOWN /* A timeout, a broken connection or a 5xx, whatever the service did. */
    fi;

settle: /* A commit that may have failed is made again, however late. */
    may_crash();
    commit(me + 1, next);
    may_crash();
    commit(me + 1, next);

stopped:
    atomic { deadline = 0; next = 0 }
}

proctype service(byte me) {
end:
    atomic {
        request[me] == ON_ITS_WAY;
        gone_by[me] = 0;
        if
        :: request[me] = APPLIED;
           effects++;
           assert(effects <= 1);
           assert(!told_failed[me])
        :: request[me] = REFUSED
        :: request[me] = DROPPED
        fi
    }
}

/* It reads the record, asks the service, and commits, with a pause after each. */
active proctype reconciler() {
    byte claim;
    bool has_settled, is_applied;
end:
    do
    :: atomic { is_unknown -> claim = token; has_settled = now >= ended + SETTLE };
       is_applied = effects > 0;
       if
       :: is_applied -> commit(claim, DONE)
       :: !is_applied && has_settled -> commit(claim, FREE)
       :: skip /* No verdict, a lost commit, or a crash. */
       fi;
       d_step { claim = 0; has_settled = false; is_applied = false }
    od
}

/* `respite ledger resolve`, by someone who is right about the record at the time of typing. */
active proctype person() {
    byte claim;
end:
    if
    :: atomic { is_unknown && effects > 0 -> claim = token };
       commit(claim, DONE)
    :: atomic { is_unknown && effects == 0 && now >= ended + WINDOW -> claim = token };
       commit(claim, FREE)
    fi;
    claim = 0
}

/* It waits only to keep a request within WINDOW. */
active proctype clock() {
end:
    do
    :: d_step { now < END_OF_TIME && !is_overdue(0) && !is_overdue(1) -> now++ }
    od
}

init {
    atomic { run service(0); run service(1); run owner(0); run owner(1) }
}
