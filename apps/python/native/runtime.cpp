#include "runtime.h"

#include <fmt/ranges.h>
#include <mpi.h>
#include <nanobind/nanobind.h>
#include <omp.h>

#include <chrono>
#include <mutex>

#include "shoal/comm/cores.h"
#include "shoal/comm/rank_texts.h"
#include "shoal/framework/interruption.h"
#include "shoal/framework/serial_blas.h"

namespace shoal::python {
namespace {

namespace nb = nanobind;
using Clock = std::chrono::steady_clock;

constexpr int kFailure = 1;

struct Process {
  std::recursive_mutex turn;
  std::unique_ptr<World> world;
  std::unique_ptr<Communicator> meetings;
  std::map<DeviceChoice, std::shared_ptr<Site>> sites_of_ranks;
  std::map<int, std::unique_ptr<Site>> own_sites;
};

// It is never destroyed, since Python's objects may outlive every static one.
Process& process() {
  static auto* const only = new Process;
  return *only;
}

// What Python has raised during this thread's innermost call.
thread_local std::exception_ptr* raised = nullptr;

bool mpi_has_ended() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  return finalized != 0;
}

void end_world() {
  if (!mpi_has_ended()) {
    process().meetings.reset();
    process().world.reset();
  }
}

// Taking the GIL may have to wait 5 ms for another thread, so it is taken seldom.
std::function<bool()> signal_watch() {
  constexpr std::chrono::milliseconds kPause(100);
  return [next = Clock::now() + kPause, kPause]() mutable {
    if (Clock::now() < next) {
      return false;
    }
    const bool is_quiet = call_back([] {
      if (PyErr_CheckSignals() != 0) {
        throw nb::python_error();
      }
    });
    next = Clock::now() + kPause;
    return !is_quiet;
  };
}

void run(int gpu, const std::function<void()>& work) {
  std::exception_ptr from_python;
  std::exception_ptr from_work;
  std::exception_ptr* const outer = std::exchange(raised, &from_python);
  try {
    const nb::gil_scoped_release without_gil;
    const std::lock_guard turn(process().turn);
    const CurrentGpu current(gpu);
    const SerialBlas serial;
    const InterruptionSource signals(signal_watch());
    work();
  } catch (...) {
    from_work = std::current_exception();
  }
  raised = outer;
  if (from_python || from_work) {
    std::rethrow_exception(from_python ? from_python : from_work);
  }
}

void run_collective(int gpu, const std::function<void()>& work) {
  const World& ranks = world();
  run(gpu, [&] {
    try {
      work();
    } catch (const std::exception& error) {
      if (!ranks.all_ranks_fail()) {
        ranks.abort(error.what(), kFailure);
      }
      throw;
    }
  });
}

DeviceChoice choice_named(std::string_view name) {
  if (name == "auto") {
    return DeviceChoice::automatic;
  }
  require(name == "cpu" || name == "cuda", R"(device: expected "auto", "cpu" or "cuda", found "{}")",
          printable(name));
  return name == "cpu" ? DeviceChoice::cpu : DeviceChoice::cuda;
}

// Why the ranks cannot go on, or nothing.
std::string confer(const std::string& call, const std::string& failure) {
  Communicator& ranks = *process().meetings;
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

}  // namespace

std::string Site::name() const {
  return gpu_ == CurrentGpu::kNone ? "cpu" : fmt::format("cuda:{}", gpu_);
}

Context& Site::context(const MeshKeys& mesh) {
  Communicator& ranks = process().world->all();
  const std::string layout = fmt::format("{} {}", mesh.mesh_of(ranks.size()).to_string(), mesh.expert);
  std::unique_ptr<Context>& context = contexts_[layout];
  if (context == nullptr) {
    context = std::make_unique<Context>(ranks, *device_, mesh);
  }
  return *context;
}

const World& world() {
  Process& state = process();
  ensure(!mpi_has_ended(), "MPI has been finalized");
  if (state.meetings == nullptr) {
    run(CurrentGpu::kNone, [&] {
      if (state.world == nullptr) {
        state.world = std::make_unique<World>();
        state.meetings = state.world->all().split(0, state.world->all().rank());
      }
    });
    Py_AtExit(end_world);
  }
  return *state.world;
}

Site& site_of_ranks(std::string_view choice) {
  const DeviceChoice chosen = choice_named(choice);
  auto& sites = process().sites_of_ranks;
  if (!sites.contains(chosen)) {
    std::shared_ptr<Site> site;
    run_collective(CurrentGpu::kNone, [&] {
      std::unique_ptr<Device> device = open_device(*process().world, chosen);
      const int gpu = device->is_cuda() ? CurrentGpu::ordinal() : CurrentGpu::kNone;
      site = std::make_shared<Site>(std::move(device), gpu);
    });
    const DeviceChoice kind = site->device().is_cuda() ? DeviceChoice::cuda : DeviceChoice::cpu;
    sites.emplace(chosen, sites.emplace(kind, site).first->second);
  }
  return *sites.at(chosen);
}

Site& site_of_own(int gpu) {
  auto& sites = process().own_sites;
  if (!sites.contains(gpu)) {
    const int threads = omp_get_max_threads();
    if (gpu != CurrentGpu::kNone) {
      const GpuCensus gpus = find_gpus();
      require(gpu >= 0 && gpu < gpus.count, "cuda:{} cannot be used: {}", gpu,
              gpus.count == 0 ? gpus.obstacle : "there is no such GPU");
    }
    std::unique_ptr<Device> device;
    run(gpu, [&] { device = gpu == CurrentGpu::kNone ? make_cpu_device(threads) : make_cuda_device(gpu); });
    sites.emplace(gpu, std::make_unique<Site>(std::move(device), gpu));
  }
  return *sites.at(gpu);
}

void run_alone(const Site& site, const std::function<void()>& work) {
  run(site.gpu(), work);
}

void run_together(const Site& site, const std::function<void()>& work) {
  run_collective(site.gpu(), work);
}

bool call_back(const std::function<void()>& python) {
  const nb::gil_scoped_acquire with_gil;
  try {
    python();
    return true;
  } catch (const std::exception&) {
    if (!*raised) {
      *raised = std::current_exception();
    }
    return false;
  }
}

void meet(const std::string& call, const std::string& failure) {
  if (world().all().size() == 1) {
    return;
  }
  std::string obstacle;
  run(CurrentGpu::kNone, [&] { obstacle = confer(call, failure); });
  require(obstacle.empty() || !failure.empty(), "{}", obstacle);
}

void await_all(const std::string& call) {
  if (world().all().size() > 1) {
    run(CurrentGpu::kNone, [&] {
      while (!confer(call, "").empty()) {
      }
    });
  }
}

Index most_of(Index mine) {
  if (world().all().size() > 1) {
    run(CurrentGpu::kNone, [&] { process().meetings->all_reduce(&mine, 1, DType::i64, Reduction::max); });
  }
  return mine;
}

std::string text_of_first_rank(std::string mine) {
  world();
  run(CurrentGpu::kNone, [&] { broadcast(*process().meetings, mine, 0); });
  return mine;
}

void leave(bool has_failed) {
  const World* ranks = process().world.get();
  if (ranks == nullptr || mpi_has_ended() || ranks->all().size() == 1) {
    return;
  }
  if (!has_failed) {
    await_all("the end of the program");
  } else if (!ranks->all_ranks_fail()) {
    ranks->abort("its Python has ended with an exception", kFailure);
  }
}

}  // namespace shoal::python
