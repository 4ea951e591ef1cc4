// Fairness among users, and a user's caps. Seeded: a failure names its seed.
#include <cmath>
#include <numeric>
#include <random>

#include "shim/gate/policy/min_share.hpp"
#include "shim/gate/policy/user_shares.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/gate/machine.hpp"

using namespace cugate::gate;

namespace {

// A GPU that divides its time evenly among the jobs that may run, as the driver does. It is stepped, and decides only
// when a job starts or ends its work, or the last decision asked for it.
struct Lab : Machine {
  static constexpr Duration step = 250us;

  struct Job {
    Duration burst, rest;  // it needs the GPU for the first, and then its own CPU for the second
    double most = 1;       // of the GPU, while it wants it
    double left = 0, received = 0;
    Time resumes{};
  };

  using Machine::Machine;

  Member& job(std::uint32_t user, Duration burst, Duration rest, double most = 1) {
    jobs.push_back({burst, rest, most});
    Member& member = add();
    member.user = user;
    member.wants = false;
    member.dense = most == 1;
    member.saturates = rest == 0us && most == 1 ? Saturates::yes : Saturates::no;
    return member;
  }
  Member& heavy(std::uint32_t user) { return job(user, 1h, 0us); }

  void play(Duration length) {
    for (const Time end = now + length; now < end; now += step) {
      bool changed = false;
      unsigned running = 0;
      for (std::size_t i = 0; i < jobs.size(); ++i) changed |= follow(i);
      if (changed || now >= decision.summary.review_at) decide();
      for (std::size_t i = 0; i < jobs.size(); ++i) running += uses_gpu(status(i)) ? 1 : 0;
      idled |= running == 0 && decision.summary.wanting != 0;
      for (std::size_t i = 0; i < jobs.size(); ++i) {
        const double had = uses_gpu(status(i)) ? step.count() * std::min(1.0 / running, jobs[i].most) : 0;
        jobs[i].left -= had;
        jobs[i].received += had;
        if (now % 2ms == 0us) snapshot.members[i].received_us = static_cast<std::uint32_t>(jobs[i].received);
      }
    }
  }

  // Returns whether the job has told the board anything new.
  bool follow(std::size_t slot) {
    Job& job = jobs[slot];
    Member& member = snapshot.members[slot];
    if (status(slot) == Status::yielding) member.stopped_turn = decision.turns[slot].since;
    if (member.wants ? job.left > 0 : now < job.resumes) return status(slot) == Status::yielding;
    job.left = static_cast<double>(job.burst.count());
    job.resumes = now + job.rest;
    member.wants = !member.wants;
    return true;
  }

  double of_job(std::size_t slot) const { return jobs[slot].received / static_cast<double>((now - start).count()); }
  double of_user(std::uint32_t user) const {
    double sum = 0;
    for (std::size_t i = 0; i < jobs.size(); ++i) sum += snapshot.members[i].user == user ? of_job(i) : 0;
    return sum;
  }
  bool ever_paused() const {
    return std::any_of(decision.turns.begin(), decision.turns.end(), [](auto& turn) { return turn.paused_us != 0; });
  }

  std::vector<Job> jobs;
  bool idled = false;
};

}  // namespace

TEST_CASE("three jobs of one user, heavy or light, get half beside another's one heavy job") {
  for (const Duration rest : {0ms, 2ms, 6ms}) {
    Lab lab(0);
    for (int i = 0; i < 3; ++i) lab.job(1, rest == 0us ? 1h : Duration(3ms), rest);
    lab.heavy(2);
    lab.play(2s);
    CAPTURE(rest.count(), lab.of_user(1), lab.of_user(2));
    CHECK((std::abs(lab.of_user(1) - 0.5) < 0.03 && std::abs(lab.of_user(2) - 0.5) < 0.03));
  }
}

TEST_CASE("each user gets the lesser of their share and what they would use alone, and the GPU never idles") {
  for (unsigned seed = 0; seed < 15; ++seed) {
    std::mt19937 engine(seed);
    const auto dice = [&](int least, int most) { return std::uniform_int_distribution(least, most)(engine); };
    Lab lab(0);
    std::vector<double> weights, alone;
    for (std::uint32_t user = 0, users = dice(2, 4); user < users; ++user) {
      const std::uint32_t weight = dice(1, 3) * 1000;
      Lab own(0);
      for (int i = dice(1, 4); i > 0; --i) {
        // Two users with light jobs alone would sometimes collide, which no order of service can prevent.
        const bool heavy = dice(0, 5) == 0 || (user != 0 && i == 1);
        const Duration burst = heavy ? 1h : Duration(dice(2, 6) * 1ms), rest = heavy ? 0ms : dice(2, 30) * 1ms;
        lab.job(user, burst, rest).user_weight = weight;
        own.job(user, burst, rest);
      }
      own.play(300ms);
      weights.push_back(weight);
      alone.push_back(own.of_user(user));
    }
    lab.play(3s);
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (std::uint32_t user = 0; user < weights.size(); ++user) {
      CAPTURE(seed, user, weights[user] / total, alone[user]);
      CHECK(lab.of_user(user) > std::min(weights[user] / total, alone[user]) - 0.04);
    }
    CHECK_FALSE(lab.idled);
  }
}

TEST_CASE("users get turns by their weights, and their jobs by theirs") {
  for (const std::uint32_t permits : {0, 1}) {
    Lab lab(permits);
    for (const std::uint32_t weight : {1000, 2000}) {
      Member& member = lab.heavy(1);
      member.weight = weight;
      member.user_weight = 3000;
    }
    lab.heavy(2).weight = 100'000;
    lab.play(5s);
    CAPTURE(permits, lab.of_job(0), lab.of_job(1), lab.of_job(2));
    CHECK(std::abs(lab.of_job(0) - 0.25) + std::abs(lab.of_job(1) - 0.5) + std::abs(lab.of_job(2) - 0.25) < 0.04);
  }
}

TEST_CASE("light jobs that fit side by side are never paused") {
  Lab lab(0);
  for (int i = 0; i < 3; ++i) lab.job(1, 2ms, 8ms);
  lab.job(2, 1ms, 19ms);
  lab.play(2s);
  CHECK_FALSE(lab.ever_paused());
}

TEST_CASE("while a user who is behind rests briefly, the other runs one job at a time, and each gets its turn") {
  Lab lab(0);
  for (int i = 0; i < 3; ++i) lab.job(1, 2ms, 2ms);
  lab.job(2, 2ms, 1ms);
  lab.play(1s);
  std::ptrdiff_t most_at_once = 0;
  for (int i = 0; i < 4000; ++i) {
    lab.play(Lab::step);
    const auto& users = lab.decision.users;
    if (users[0].deferring == 0 || users[0].lead <= users[1].lead) continue;
    const std::array statuses{lab.status(0), lab.status(1), lab.status(2)};
    most_at_once = std::max(most_at_once, std::count(statuses.begin(), statuses.end(), Status::holding));
  }
  CHECK(most_at_once == 1);
  CAPTURE(lab.of_job(0), lab.of_job(1), lab.of_job(2), lab.of_job(3));
  CHECK((std::abs(lab.of_user(2) - 0.5) < 0.07 && !lab.idled));
  for (std::size_t job = 0; job < 3; ++job) CHECK(lab.of_job(job) > 0.12);
}

TEST_CASE("nobody is paused for a job that would leave the GPU idle, or for one of their own") {
  Lab host_bound(0), one_user(0);
  host_bound.heavy(1);
  host_bound.job(2, 1h, 0us, 0.4);
  host_bound.play(1s);
  CHECK_FALSE(host_bound.ever_paused());
  one_user.heavy(1);
  for (int i = 0; i < 3; ++i) one_user.job(1, 3ms, 2ms);
  one_user.play(1s);
  CHECK((!one_user.ever_paused() && one_user.decision.user_count == 0));
}

TEST_CASE("under a number of permits, a user whose job cannot fill its turns gets no more of them") {
  Lab lab(1);
  lab.heavy(1);
  lab.job(2, 1h, 0us, 0.1);
  lab.play(2s);
  CHECK(std::abs(lab.of_user(1) - 0.5) < 0.03);
}

TEST_CASE("rest earns a user little, and a higher priority costs them nothing among their equals") {
  Lab lab(0);
  lab.heavy(1);
  lab.heavy(2);
  lab.jobs[1].resumes = lab.now + 2s;
  lab.job(2, 5ms, 5ms).priority = 50;
  lab.play(2s);
  const double before = lab.jobs[0].received;
  lab.play(2s);
  CHECK(std::abs(lab.jobs[0].received - before - lab.jobs[1].received) < 100'000);
}

TEST_CASE("a user has one cap, at all priorities, and others get the rest") {
  for (const bool company : {false, true}) {
    Lab lab(0);
    lab.heavy(1).user_max_share = lab.heavy(1).user_max_share = 300;
    Member& server = lab.job(1, 2ms, 18ms);
    server.priority = 50;
    server.user_max_share = 300;
    if (company) lab.heavy(2);
    lab.play(4s);
    CAPTURE(company, lab.of_user(1), lab.of_user(2));
    CHECK((lab.of_user(1) > 0.26 && lab.of_user(1) < 0.32));
    CHECK(lab.of_user(2) >= (company ? 0.67 : 0));
  }
}

TEST_CASE("more users than accounts all get turns") {
  Lab lab(0);
  lab.snapshot.rules.quantum = 2ms;
  lab.snapshot.rules.max_wait = 1h;
  for (std::uint32_t user = 0; user < cugate::board::account_count + 2; ++user) lab.heavy(user);
  lab.play(700ms);
  for (const Lab::Job& job : lab.jobs) CHECK(job.received > 0);
}

TEST_CASE("the min_shares of a user add up to no more than max_min_share") {
  Machine machine;
  for (const std::uint32_t user : {1, 1, 2}) {
    Member& member = machine.add();
    member.user = user;
    member.min_share = member.user_min_share = user == 1 ? 200 : 700;
  }
  CHECK(scaled_min_share(machine.snapshot, 0, machine.now) == 100);
  CHECK(scaled_min_share(machine.snapshot, 2, machine.now) == 700);
  machine.snapshot.members[1].wants = false;
  CHECK(scaled_min_share(machine.snapshot, 0, machine.now) == 200);
}

TEST_CASE("a job is dense if its kernels fill the time in which it wants the GPU") {
  const auto verdicts = [](Density& density, const Density::Sample& sample, int samples) {
    int dense = 0;
    for (int i = 0; i < samples; ++i) dense += density.add(sample) ? 1 : 0;
    return dense;
  };
  Density shared, tiny, lingering, misjudged;
  CHECK(verdicts(shared, {2ms, true, 1, 500us, 4}, 100) > 70);
  CHECK(verdicts(tiny, {2ms, true, 400, 2ms, 1}, 100) == 0);
  CHECK(verdicts(lingering, {2ms, true, 1, 500us, 1}, 100) == 0);
  // It seems dense in a crowd, and turns out not to be whenever the crowd is paused for it.
  int paused = 0;
  for (int i = 0, dense = 0; i < 10'000; ++i, paused += dense) {
    dense = verdicts(misjudged, {2ms, true, 1, 500us, dense != 0 ? 1U : 4U}, 1);
  }
  CHECK((paused > 0 && paused < 500));
}
