#include "meetings.h"

#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "runtime.h"
#include "shoal/comm/rank_texts.h"

namespace shoal::python {
namespace {

struct Ranks {
  pid_t process = getpid();
  World world;
  // Of its own, so that no meeting pairs up with a collective that another rank is stuck in.
  std::unique_ptr<Communicator> meetings = world.all().split(0, world.all().rank());
};

// Destroying it may finalize MPI, which only a rank that ends in order must do.
Ranks* started = nullptr;
bool owns_mpi = false;

bool mpi_has_started() {
  int initialized = 0;
  MPI_Initialized(&initialized);
  return initialized != 0;
}

bool mpi_has_ended() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  return finalized != 0;
}

// Why the ranks cannot go on, or nothing.
std::string confer(const std::string& call, const std::string& failure) {
  Communicator& ranks = *started->meetings;
  const auto mark = static_cast<Index>(std::hash<std::string>{}(call) >> 1U);
  std::array<Index, 3> news{mark, -mark, failure.empty() ? 0 : 1};
  ranks.all_reduce(news.data(), count_of(news), DType::i64, Reduction::max);
  if (news[0] != -news[1]) {
    const std::vector<std::string> calls = gather_texts(ranks, call);
    const auto other = std::ranges::find_if(calls, [&](const std::string& name) { return name != calls[0]; });
    return fmt::format("every rank must make the same calls, but rank 0 is at {} and rank {} at {}", calls[0],
                       other - calls.begin(), *other);
  }
  if (news[2] == 0) {
    return {};
  }
  const std::vector<std::string> failures = gather_texts(ranks, failure);
  const auto first = std::ranges::find_if(failures, [](const std::string& text) { return !text.empty(); });
  return fmt::format("rank {}: {}", first - failures.begin(), *first);
}

void confer_until_all_are_at(const std::string& call) {
  while (!confer(call, "").empty()) {
  }
}

void part_from_others(int status) {
  if (started->process != getpid() || mpi_has_ended()) {
    return;
  }
  if (status == 0) {
    confer_until_all_are_at("the end of the program");
  } else if (!started->world.all_ranks_fail()) {
    started->world.abort(fmt::format("its Python has ended with status {}", status), status);
  }
  if (owns_mpi) {
    delete std::exchange(started, nullptr);
  }
}

void among_several(const std::function<void()>& work) {
  if (world().all().size() > 1) {
    run_alone(site_of_own(), work);
  }
}

}  // namespace

const World& world() {
  ensure(!mpi_has_ended(), "MPI has been finalized");
  if (started == nullptr) {
    run_alone(site_of_own(), [] {
      if (started != nullptr) {
        return;
      }
      const bool was_started = mpi_has_started();
      started = new Ranks;
      owns_mpi = !was_started && started->world.launched();
      // Python tells its own exit handlers no status.
      if (owns_mpi) {
        on_exit([](int status, void* /*argument*/) { part_from_others(status); }, nullptr);
      }
    });
  }
  ensure(!started->world.launched() || started->process == getpid(),
         "a forked child is not one of the ranks");
  return started->world;
}

const World& started_world() {
  return started->world;
}

std::string meet(const std::string& call, const std::string& failure) {
  std::string obstacle;
  among_several([&] { obstacle = confer(call, failure); });
  return obstacle;
}

void await_all(const std::string& call) {
  among_several([&] { confer_until_all_are_at(call); });
}

Index most_of(Index mine) {
  among_several([&] { started->meetings->all_reduce(&mine, 1, DType::i64, Reduction::max); });
  return mine;
}

std::vector<std::string> texts_of_all(const std::string& mine) {
  std::vector<std::string> texts{mine};
  among_several([&] { texts = gather_texts(*started->meetings, mine); });
  return texts;
}

// Whoever else has started MPI will finalize it before the status is known.
void leave(bool has_failed) {
  if (started != nullptr && !owns_mpi && started->world.all().size() > 1) {
    part_from_others(has_failed ? 1 : 0);
  }
}

}  // namespace shoal::python
