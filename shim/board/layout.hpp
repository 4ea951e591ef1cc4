// The shared-memory table of one GPU, and who writes each field. Any change to it needs a new `layout_version`.
//
// There is no mutex: a process can stop or die between any two writes, so each field is valid on its own.
// Accesses are seq_cst unless a comment says otherwise, since "write mine, then read yours" is the rule here.
// The contents are untrusted: readers check every index and clamp every number.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#include "shim/base/futex.hpp"
#include "shim/board/decision.hpp"

namespace cugate::board {

inline constexpr std::uint64_t magic = 0x4442657461677563;  // "cugateBD"
inline constexpr std::uint32_t layout_version = 7;

template <class T>
using Shared = std::atomic<T>;

// Names a group on the board. Never 0, and the same in every build.
std::uint64_t hash(std::string_view text) noexcept;

// A name for people to read, cut to fit. Relaxed: a torn name is harmless.
class Text {
 public:
  void store(std::string_view text) noexcept;
  std::string load() const;

 private:
  std::array<Shared<char>, 64> bytes_;
};

// The GPU-wide settings. Any member writes them, as it works them out from every member's RuleOffer.
struct Rules {
  Shared<std::uint32_t> permits;  // 0: auto
  Shared<std::uint32_t> preempt;
  Shared<std::uint32_t> time_slices;
  Shared<Duration> quantum;
  Shared<Duration> max_wait;
  Shared<std::uint64_t> threshold;  // bytes
  Shared<std::uint64_t> target;
};

// Written by any member.
struct GpuMemory {
  Shared<std::uint64_t> capacity;  // these two from the driver's figures
  Shared<std::uint64_t> used;
  Shared<Time> next_round_at;     // whoever moves this on by CAS runs a round of eviction, and renews it as a lease
  Shared<Duration> backoff;       // that followed the last round; 0 if it reached the target
  Shared<Time> claimed_until;     // a hint: after this no slot has a reserve, or waits for memory
  Shared<std::uint64_t> evicted;  // all the bytes that evictors have freed; it wraps
};

// Whether programs without cugate are on the GPU. Where that cannot be told, they count as busy. `unsure` counts as
// idle: one survey has found memory that nobody accounts for.
enum class Strangers : std::uint8_t { busy, unsure, idle, none };

// What members have found out about the GPU's scheduler. Written by any member.
struct Scheduling {
  Shared<std::uint8_t> slices_work;  // a probe has seen a short time slice take effect
  Shared<Time> next_probe_at;        // whoever moves this on by CAS runs a probe
  Shared<Strangers> strangers;       // these two hold for a moment after `surveyed_at`
  Shared<std::uint8_t> display;
  Shared<Time> surveyed_at;
  Shared<Time> next_survey_at;  // whoever moves this on by CAS asks NVML
  Shared<Time> busy_until;      // how long strangers still count as busy
};

struct Header {
  std::uint64_t magic;  // these two are written before the file has its name, and keep their place in every version
  std::uint32_t version;
  Text gpu_name;
  Rules rules;
  Shared<std::uint32_t> extent;  // one past the highest slot ever taken
  // Every launch reads this cache line.
  alignas(64) Shared<std::uint64_t> decision;  // serial << 9 | index into Layout::decisions; changed by CAS alone
  Shared<std::uint32_t> roster;                // raised by whoever changes membership, a priority or the rules
  alignas(64) GpuMemory memory;
  Scheduling scheduling;
};

// The owner writes these. `pid` is for people: it is never used to tell who is alive.
struct Identity {
  Shared<std::int32_t> pid;
  Shared<std::uint64_t> pid_namespace;
  Shared<Time> joined_at;
  Text name, user, label, profile, group;
};

// What the gate's policy reads. The owner writes these, and then makes a new decision.
struct Demand {
  Shared<Time> heartbeat;
  Shared<Time> stopped_turn;    // the `since` of the yielding turn in which its queued work came to rest
  Shared<std::uint64_t> group;  // a hash of the name, or 0
  Shared<std::uint64_t> job;    // the group, or else a number that is the process's own on every GPU
  Shared<std::int32_t> priority;
  Shared<std::uint32_t> weight;                                                         // thousandths
  Shared<std::uint32_t> max_share;                                                      // thousandths
  Shared<std::uint32_t> min_share;                                                      // thousandths
  Shared<std::uint32_t> user;                                                           // the effective user's id
  Shared<std::uint32_t> user_weight{1000}, user_min_share{1000}, user_max_share{1000};  // by its [[user]] rule
  Shared<std::uint32_t> received_us;  // GPU time, which wraps. It is written at each sample, without a new decision
  Shared<std::uint8_t> dense;         // likewise: it keeps the GPU busy for as long as it wants it
  Shared<Time> lease;    // without it being renewed, the process holds nobody back. Who finds it stopped clears this
  Shared<Time> owed_at;  // when min_share last owed it a turn
  Shared<Time> long_kernel_at;      // when it last launched a kernel too long for anyone to wait for
  Shared<Time> waits_until;         // until then it is about to wait for the GPU, though it is host-bound
  Shared<Time> timed_until;         // until then its burst of work is being timed, so its end must be seen at once
  Shared<std::uint32_t> slice_us;   // its compute slice; 0 for libcuda's
  Shared<std::uint8_t> has_slices;  // it has a context whose slices it can set
  Shared<std::uint8_t> owed;        // min_share owes it a turn now
  Shared<std::uint8_t> blocked;     // wants the GPU, but none of its kernels can run
  Shared<std::uint8_t> host_bound;  // it leaves the GPU idle between many small kernels
  Shared<std::uint8_t> stepwise;    // it waits for the GPU many times in each turn, as a decoder does
  Shared<std::uint8_t> wants;       // has kernels unfinished, or a launch under way
  Shared<Saturates> saturates;
  Shared<std::uint8_t> holds_elsewhere;
  Shared<std::uint8_t> bypass;  // is evicting or waiting for memory: takes no permit, and is not paused
};

// A pause point passes while the word is at least its own level.
enum PauseLevel : std::uint32_t { closed = 0, closing = 1, open = 2 };

// The words that the GPU reads and writes.
struct PauseWords {
  Shared<std::uint32_t> level;                    // whoever publishes a decision; the owner repairs it on every tick
  std::array<Shared<std::uint32_t>, 8> standing;  // the owner's streams: 1 while one stands at a turn point
  std::array<Shared<std::uint32_t>, 8>
      waiting;  // the owner's graphs: 1 while a node waits for something other than the GPU
};

// The futexes on which the owner's threads sleep. Any process may wake them.
struct Wakeups {
  base::Futex permit, watcher, completion, memory;
};

// The owner writes these on every tick, for `status` and its like.
struct Totals {
  Shared<std::uint64_t> launches;
  Shared<Duration> running, busy, paused;
  Shared<Duration> gpu;              // GPU time received
  Shared<std::uint32_t> load;        // that time as thousandths of its recent time with a permit
  Shared<std::uint64_t> nvml_bytes;  // NVML's figure for it, for members in other PID namespaces
  Shared<Time> last_active;          // when it last had kernels unfinished
};

// What a process's memory is made of. `context` is what its contexts took when they were created, and `untracked` the
// rest of the driver's figure: code, local memory, and the unused parts of pages.
enum class MemoryKind : std::uint8_t { plain, managed, arrays, pools, graphs, mapped, context, untracked };
inline constexpr std::array<std::string_view, 8> memory_kind_names{"plain",  "managed", "arrays",  "pools",
                                                                   "graphs", "virtual", "context", "untracked"};

// What a process's evictors could free. A command can free other programs' memory too.
enum class Reach : std::uint8_t { nothing, own, any };

// What a process waits for in the queue for memory.
enum class Need : std::uint8_t { allocation, restore, reserve };

// A process's place in that queue. `since` is written last and read first, and the rest means nothing while it is 0.
struct Wait {
  Shared<Time> since;
  Shared<std::uint64_t> wanted;
  Shared<Need> need;
  Shared<std::uint8_t> queues;   // it is an allocation or a restore under `queue`, and has no time limit
  Shared<std::uint8_t> resting;  // no eviction can help it now, so it waits for others to finish
};

// How far a memory_reserve has come. While it is `arriving` its context is being created, whose size nobody knows yet.
enum class Grant : std::uint8_t { queued, arriving, held };

// The owner writes these. Bytes.
struct Memory {
  Shared<std::uint64_t> used, peak, limit, spilled;
  Shared<std::uint64_t> quota;                                        // its user's memory_quota, or 0
  std::array<Shared<std::uint64_t>, memory_kind_names.size()> kinds;  // the parts of `used`, by MemoryKind
  Shared<std::uint64_t> pending;  // allocations under way, written before the rest of a group is read
  // memory_reserve. It is a claim unless it is queued: write `grant` first, and read it last.
  Shared<std::uint64_t> reserve;
  Shared<Grant> grant;
  Shared<std::uint64_t> reserve_owner;  // processes with the same one, other than 0, share one reserve
  Wait wait;
  Shared<std::uint8_t> has_allocated;  // ever, on this GPU
  Shared<Reach> reach;
  Shared<std::uint8_t> evicting;  // runs an evictor, whose bytes are added to GpuMemory::evicted before this is cleared
  // These are 0 unless the process has the `spill` evictor. `spilled` is no part of `used`, but counts against `limit`.
  Shared<std::uint64_t> spillable;      // what it could move to the host now
  Shared<std::uint64_t> offered;        // the same while it is idle, and else 0
  Shared<std::uint64_t> immovable;      // the part of `used` that can never move
  Shared<std::uint8_t> lends_to_lower;  // it has been idle for spill_after
  Shared<Time> resident_until;          // until then equals wait for its memory

  bool queued() const {
    return (reserve.load() != 0 && grant.load() == Grant::queued) ||
           (wait.since.load() != Time{} && wait.queues.load() != 0);
  }
};

// Why another process asks for an eviction, most urgent first.
enum class Reason : std::uint8_t { oom, manual, newcomer, threshold };
inline constexpr std::array<std::string_view, 4> reason_names{"oom", "manual", "newcomer", "threshold"};

// A request to evict, in one word without padding. All zero is none.
struct Request {
  static constexpr std::uint64_t most_wanted = (std::uint64_t{1} << 44) - 1;
  std::uint64_t present : 1;
  std::uint64_t reason : 2;
  std::uint64_t asker : 9;    // its slot, or `slot_count` if it has none
  std::int64_t priority : 8;  // the asker's
  std::uint64_t wanted : 44;  // bytes
  bool operator==(const Request&) const = default;
};

// Anyone puts a request into an empty entry, by CAS. The owner evicts, stores `freed`, and empties the entry by CAS.
struct Inbox {
  static constexpr std::size_t size = 32;
  struct Entry {
    Shared<Request> request;
    Shared<std::uint64_t> freed;
  };
  Shared<std::uint32_t> asked;  // askers raise this to choose an entry
  std::array<Entry, size> entries;
  Text manual_asker;  // who last ran `cugate evict`, written before their request
};

// `cugate set` stores values and then raises `serial`. The owner copies `serial` to `applied` once they are in force.
struct Overrides {
  static constexpr std::int64_t unset = std::numeric_limits<std::int64_t>::min();
  Shared<std::int64_t> priority{unset};
  Shared<std::int64_t> weight{unset};        // thousandths
  Shared<std::int64_t> min_share{unset};     // thousandths; 0 lifts it
  Shared<std::int64_t> max_share{unset};     // thousandths
  Shared<std::int64_t> memory_limit{unset};  // bytes; 0 lifts the limit
  Text by;                                   // who last ran it
  Shared<std::uint32_t> serial, applied;
};

// What the owner's config says of each GPU-wide key, in the order of Rules. The owner writes these.
struct RuleOffer {
  static constexpr std::size_t key_count = 7;
  struct Values {
    std::array<Shared<std::uint64_t>, key_count> values;
    std::array<Shared<std::uint8_t>, key_count> ranks;  // where each value comes from; the highest wins
  };
  Values own, site;         // with the user's file, and without it
  Shared<Time> renewed_at;  // a stopped owner does not renew it
};

// All that a new owner resets.
struct Tenancy {
  Demand demand;
  alignas(64) PauseWords pause;
  alignas(64) Wakeups wakeups;
  Totals totals;
  Overrides overrides;
  RuleOffer rule_offer;
  Identity identity;
  Memory memory;
  Inbox inbox;
};

// A slot belongs to the process that holds the kernel's lock on the byte of the file with the slot's index.
struct alignas(2048) Slot {
  // generation << 1 | present. The owner sets it; anyone who finds the lock free clears `present`, by CAS.
  Shared<std::uint32_t> occupant;
  Tenancy tenancy;

  bool present() const { return (occupant.load() & 1) != 0; }
};

// The ways in which a neighbour costs a process time.
enum class Loss : std::uint8_t { paused, switched_out, memory };
inline constexpr std::array<std::string_view, 3> loss_names{"paused", "switched_out", "memory"};

// A process that may have ended since. Without a name it is nobody.
struct Neighbour {
  Shared<std::int32_t> pid;  // 0 for programs without cugate
  Text name;

  void store(std::int32_t new_pid, std::string_view new_name) noexcept {
    pid = new_pid;
    name.store(new_name);
  }
};

// The upper bounds of the histogram of requests.
inline constexpr auto request_bounds = [] {
  std::array<Duration, 16> bounds{Duration(500), Duration(1000), Duration(2000)};
  for (std::size_t i = 3; i < bounds.size(); ++i) bounds[i] = 10 * bounds[i - 3];
  return bounds;
}();
// The recent requests are those of at most this long, and of at least half of it.
inline constexpr Duration recent_requests = std::chrono::seconds(20);

// The rest of a process's Totals, which only the command reads. The slot's owner writes all of it on every tick.
struct Account {
  Shared<std::uint32_t> occupant;  // written last. Unless it is the slot's, the figures are an earlier owner's
  Shared<std::uint8_t> waits_for_memory;
  Shared<Time> at;  // of these figures, and of the Totals
  Shared<Duration> switched, throttled, memory_wait;
  std::array<Neighbour, loss_names.size()> mostly;  // who has cost it most, by Loss
  Neighbour lately;                                 // and in all ways, in about the last second

  struct Requests {
    struct Quantile {
      Shared<Duration> time, delay;
    };
    Shared<std::uint64_t> count;
    std::array<Shared<std::uint64_t>, request_bounds.size()> under_bound;
    Shared<Duration> time, delay;               // their sum, and the part of it that neighbours caused
    Shared<std::uint64_t> recent;               // how many; the rest is about those
    Shared<Duration> recent_time, recent_rest;  // their sum, and that of the rests before them
    Quantile p50, p99;
    Neighbour behind;
  } requests;
};

// A Decision as words. Slot N's owner writes buffers 2N and 2N+1, and never the one that the header points to.
struct StoredDecision {
  std::array<Shared<std::uint64_t>, sizeof(Decision) / 8> words;
};

struct Layout {
  Header header;
  alignas(4096) std::array<Slot, slot_count> slots;  // so no slot crosses a page, of whatever size
  std::array<StoredDecision, 2 * slot_count> decisions;
  std::array<Account, slot_count> accounts;
};

static_assert(Shared<Time>::is_always_lock_free && Shared<Request>::is_always_lock_free && sizeof(Request) == 8);
static_assert(sizeof(Slot) == 2048 && sizeof(Turn) == 32 && sizeof(Summary) == 32 && sizeof(UserAccount) == 32);

}  // namespace cugate::board
