/* The board's protocol with one permit: shim/board/{member,board,bell}.cpp and shim/gate/{arbiter,permit,watcher}.cpp.
 *
 * Each write to the board is one step, and so is each read of a slot or of the decision. A process has a launching
 * thread, a completion thread and a watcher. One process may be killed or stopped between any two steps.
 * Stamps and serials never repeat, so a flag that says "unchanged since I read it" stands for each.
 *
 * Timers fire only when nothing else can move. So these are all assertions:
 *   exclusion    no two equals have kernels unfinished
 *   wake-ups     without a fault, no timer is ever needed
 *   progress     after a fault, one tick settles the board, and in the end every living process has done its work
 *
 * Left out: turns, shares and groups, which are the pure policy's, and the double buffer behind the decision.
 * tests/process/board/test_model.py sets the parameters, through the environment so that one verifier serves for all. */

/* SLOTS, 2 or 3, is how many processes there are at the start. */
byte launches;   /* by process 0; the others make one */
bit preempts;    /* process 1 has a higher priority */
byte fault, victim;
byte planted;

#define KILL 1
#define STOP 2
#define REPLACE 3  /* a kill, after which process 2 takes the slot */
#define RACE 4     /* the same at a quiet moment, but with a survivor's tick under way */

#define STORE_FOR_CAS 1
#define SLOTS_BEFORE_DECISION 2
#define TICKET_AFTER_LOOK 3
#define NO_SECOND_ROUND 4
#define NO_REPAIR 5
#define REAP_WITHOUT_CAS 6
#define RELEASE_WITHOUT_CAS 7
#define NO_REAPING 8

#define IDLE 0
#define WAITING 1
#define HOLDING 2

/* The board, by slot. */
bit locked[3], present[3], generation[3], wants[3], silent[3], closed[3], rung[3], sleeper[3];
byte status[3];
bit decided_for[3];  /* the generation */

/* By process. */
byte slot_of[3];
bit living[3], stopped[3], done[3], excused[3];
bit in_call[3], wanted[3], untouched[3];  /* the activity word */
bit mutex[3];  /* the permit's and the arbiter's, as one */
bit fresh[3], repair_fresh[3];  /* the decision is still the one that it read */
bit unfinished[3], long_kernel[3], tick[3];
byte seen[3], paused[3];  /* sets of slots */
byte to_ring[3];          /* a slot, plus 1 */

byte ticks_due;
byte grace;  /* how many ticks the last fault may still cost */
byte j, chosen;  /* scratch, inside d_step */

#define SLOT slot_of[me]
#define BIT(s) (1 << (s))
#define STATUS(s) (decided_for[s] == generation[s] -> status[s] : IDLE)
#define CONTENDS(s) (present[s] && wants[s] && !silent[s])
#define RUNS(p) (living[p] && !stopped[p])
#define COUNTS(p) (living[p] && unfinished[p] && !excused[p] && !(preempts && p == 1))
#define HOLDERS (COUNTS(0) + COUNTS(1) + COUNTS(2))

/* The low bits of `seen` say who contends, and the high ones who wants. */
inline read_slot(s) { seen[me] = seen[me] | CONTENDS(s) << s | (present[s] && wants[s]) << (s + 3) }

inline read_slots() {
  read_slot(0);
  read_slot(1);
#if SLOTS == 3
  read_slot(2)
#endif
}

/* The policy, and a publication that succeeds. A holder keeps its permit from equals. */
inline publish() {
  for (j : 0 .. 2) {
    if
    :: (seen[me] & BIT(j)) && (chosen == 0 || STATUS(j) == HOLDING) -> chosen = BIT(j)
    :: else
    fi
  }
  chosen = (preempts && (seen[me] & BIT(1)) -> BIT(1) : chosen);
  paused[me] = seen[me] >> 3 & ~chosen;
  for (j : 0 .. 2) {
    to_ring[me] = ((chosen & BIT(j)) && STATUS(j) != HOLDING -> j + 1 : to_ring[me]);
    status[j] = (chosen & BIT(j) -> HOLDING : (paused[me] & BIT(j) -> WAITING : IDLE));
    decided_for[j] = generation[j];
    fresh[j] = 0;
    repair_fresh[j] = 0
  }
  fresh[me] = 1;
  seen[me] = 0; chosen = 0; j = 0
}

inline set_pause_word(s) {
  if
  :: present[s] && closed[s] != (paused[me] >> s & 1) -> closed[s] = paused[me] >> s & 1
  :: else
  fi
}

/* Arbiter::decide_quietly */
inline decide() {
  do
  :: if
     :: planted == SLOTS_BEFORE_DECISION -> read_slots(); fresh[me] = 1
     :: d_step { planted != SLOTS_BEFORE_DECISION -> fresh[me] = 1 } read_slots()
     fi;
     if
     :: d_step { fresh[me] || planted == STORE_FOR_CAS -> publish() } break
     :: d_step { !fresh[me] && planted != STORE_FOR_CAS -> seen[me] = 0 }
     fi
  od;
  do
  :: set_pause_word(0); set_pause_word(1);
#if SLOTS == 3
     set_pause_word(2);
#endif
     if
     :: d_step { to_ring[me] -> rung[to_ring[me] - 1] = 1 }
        d_step { sleeper[to_ring[me] - 1] = 0; to_ring[me] = 0 }  /* the futex wakes whoever is asleep now */
     :: else
     fi;
     if
     :: d_step { fresh[me] || planted == NO_SECOND_ROUND -> fresh[me] = 0; paused[me] = 0 } break
     :: d_step {
          !fresh[me] && planted != NO_SECOND_ROUND -> fresh[me] = 1;
          paused[me] = (status[0] == WAITING) | (status[1] == WAITING) << 1 | (status[2] == WAITING) << 2
        }
     fi
  od
}

/* Board::reap_through. Only the victim's slot is ever found unlocked, so the others are not probed here. */
inline reap() {
  if
  :: d_step { present[victim] && victim != SLOT && planted != NO_REAPING -> occupant = generation[victim] }
     if
     :: !locked[victim] ->
        d_step {
          if
          :: occupant == generation[victim] || planted == REAP_WITHOUT_CAS -> present[victim] = 0; deaths = 1
          :: else
          fi
        }
     :: else
     fi;
     occupant = 0
  :: else
  fi
}

/* Permit::enter and Permit::leave, around a launch. */
proctype launcher(byte me; byte left) provided (!stopped[me]) {
  {
    do
    :: d_step { left > 0 -> left--; in_call[me] = 1; untouched[me] = 0 }
       if
       :: wanted[me] && STATUS(SLOT) == HOLDING
       :: !(wanted[me] && STATUS(SLOT) == HOLDING) ->
          if
          :: d_step { !mutex[me] && !wanted[me] -> mutex[me] = 1; silent[SLOT] = 0 }
             wants[SLOT] = 1;
             decide();
             atomic { wanted[me] = 1; mutex[me] = 0 }
          :: !mutex[me] && wanted[me]
          fi;
          do
          :: d_step { planted != TICKET_AFTER_LOOK -> rung[SLOT] = 0 }
             if
             :: STATUS(SLOT) == HOLDING -> break
             :: else -> sleeper[SLOT] = !rung[SLOT]; !sleeper[SLOT]
             fi
          :: planted == TICKET_AFTER_LOOK ->
             if
             :: STATUS(SLOT) == HOLDING -> break
             :: else -> rung[SLOT] = 0; sleeper[SLOT] = !rung[SLOT]; !sleeper[SLOT]
             fi
          od
       fi;
       atomic {
         unfinished[me] = 1;
         if
         :: long_kernel[me] = 1
         :: skip
         fi;
         assert(preempts || HOLDERS <= 1);  /* a preempted process rightly has kernels unfinished */
         in_call[me] = 0
       }
    :: d_step { left == 0 -> done[me] = 1 } break
    od
  } unless { !living[me] }
}

/* Completion::poll and Permit::release. A kernel can end only while its pause word is open. */
proctype completion(byte me) provided (!stopped[me]) {
  {
end:
    do
    :: d_step { unfinished[me] && !long_kernel[me] && !closed[SLOT] -> unfinished[me] = 0 }
    :: d_step { wanted[me] && !unfinished[me] && !in_call[me] -> untouched[me] = 1 }
       if
       :: d_step {
            !mutex[me] && (untouched[me] || planted == RELEASE_WITHOUT_CAS) ->
            mutex[me] = 1; wanted[me] = 0; untouched[me] = 0
          }
          wants[SLOT] = 0;
          decide();
          mutex[me] = 0
       :: !untouched[me] && planted != RELEASE_WITHOUT_CAS
       fi
    od
  } unless { !living[me] }
}

/* Watcher::on_tick and Arbiter::repair, and the timeout of a launch that is asleep. */
proctype watcher(byte me) provided (!stopped[me]) {
  bit occupant, deaths, level;
  {
end:
    do
    :: d_step { tick[me] -> tick[me] = 0; silent[SLOT] = 0 }
       reap();
       if
       :: d_step { !mutex[me] && (deaths || wanted[me]) -> mutex[me] = 1; deaths = 0 } decide(); mutex[me] = 0
       :: !deaths && !wanted[me]
       fi;
       do
       :: d_step { planted != NO_REPAIR -> repair_fresh[me] = 1; level = STATUS(SLOT) == WAITING }
          d_step { closed[SLOT] = level; level = 0 }
          if
          :: d_step { repair_fresh[me] -> repair_fresh[me] = 0 } break
          :: else
          fi
       :: else -> break
       od;
       sleeper[SLOT] = 0
    od
  } unless { !living[me] }
}

#define start(p, count)  living[p] = 1; run launcher(p, count); run completion(p); run watcher(p)

proctype strike() {
  byte me = victim;
  if
  :: d_step {
       fault == KILL || fault == REPLACE || (fault == RACE && timeout) ->
       living[me] = 0; locked[me] = 0; grace = 1;
       /* What it kept to itself is gone. */
       in_call[me] = 0; wanted[me] = 0; untouched[me] = 0; mutex[me] = 0; fresh[me] = 0;
       unfinished[me] = 0; long_kernel[me] = 0; done[me] = 0; seen[me] = 0; paused[me] = 0; to_ring[me] = 0;
       rung[me] = 0; sleeper[me] = 0;
       if
       :: fault == RACE -> tick[1 - me] = 1
       :: else
       fi
     }
  :: d_step { fault == STOP -> stopped[me] = 1; grace = 1 }
     /* Once it has been given up, it goes on at any moment, or never. Before that, a stop is only an interleaving. */
     if
     :: d_step { silent[me] -> stopped[me] = 0; ticks_due = ticks_due | BIT(me); grace = 1 }
     :: silent[me]
     fi
  fi;
  if
  :: fault >= REPLACE ->  /* Seat::Seat */
     locked[me] = 1;
     d_step { present[me] = 0; generation[me] = 1 }
     wants[me] = 0;
     closed[me] = 0;
     atomic { present[me] = 1; slot_of[2] = me; start(2, 1) }
  :: else
  fi
}

/* Nothing is owed to the process: its pause word follows the decision, and it sleeps only behind a running holder. */
#define HOLDS(p) (RUNS(p) && wanted[p] && STATUS(slot_of[p]) == HOLDING)
#define BEHIND_OTHERS(p) (STATUS(slot_of[p]) == WAITING && (HOLDS(0) || HOLDS(1) || HOLDS(2)))
#define SETTLED(p) (!RUNS(p) || (closed[slot_of[p]] == BEHIND_OTHERS(p) && \
  (BEHIND_OTHERS(p) || (!in_call[p] && (!wanted[p] || HOLDS(p)))) && !(preempts && p == 1 && BEHIND_OTHERS(p))))
#define ALL_SETTLED (SETTLED(0) && SETTLED(1) && SETTLED(2))
#define LONG(p) (RUNS(p) && long_kernel[p])
#define FINISHED(p) (!RUNS(p) || (done[p] && !wanted[p]))

init {
  atomic {
    c_code {
      now.launches = atoi(getenv("LAUNCHES"));
      now.preempts = atoi(getenv("PREEMPTS")); now.fault = atoi(getenv("FAULT"));
      now.victim = atoi(getenv("VICTIM")); now.planted = atoi(getenv("PLANTED"));
    };
    for (j : 0 .. SLOTS - 1) {
      slot_of[j] = j; locked[j] = 1; present[j] = 1;
      start(j, (j == 0 -> launches : 1))
    }
    j = 0;
    if
    :: fault -> run strike()
    :: else
    fi
  }
  do
  :: atomic {
       timeout ->
       if
       :: ticks_due & 1 -> tick[0] = 1; ticks_due--
       :: ticks_due & 2 -> tick[1] = 1; ticks_due = ticks_due - 2
       :: ticks_due & 4 -> tick[2] = 1; ticks_due = ticks_due - 4
       :: !ticks_due && !ALL_SETTLED ->
          assert(grace > 0);  /* a lost wake-up, or no progress */
          grace--;
          silent[victim] = stopped[victim];
          excused[victim] = excused[victim] || stopped[victim];  /* its kernels run on, whoever gets the permit */
          ticks_due = RUNS(0) | RUNS(1) << 1 | RUNS(2) << 2
       :: !ticks_due && ALL_SETTLED && (LONG(0) || LONG(1) || LONG(2)) ->
          long_kernel[0] = long_kernel[0] && !RUNS(0);
          long_kernel[1] = long_kernel[1] && !RUNS(1);
          long_kernel[2] = long_kernel[2] && !RUNS(2)
       :: else -> assert(FINISHED(0) && FINISHED(1) && FINISHED(2)); break
       fi
     }
  od
}
