#include "runtime.h"

#include <nanobind/nanobind.h>
#include <omp.h>
#include <unistd.h>

#include <chrono>
#include <mutex>
#include <thread>

#include "shoal/framework/interruption.h"
#include "shoal/framework/serial_blas.h"

namespace shoal::python {
namespace {

namespace nb = nanobind;
using Clock = std::chrono::steady_clock;

constexpr int kFailure = 1;
constexpr std::chrono::milliseconds kPause(100);

struct Process {
  pid_t id = getpid();
  std::recursive_timed_mutex turn;
  // The rest is guarded by the GIL.
  int calls = 0;  // Those that have released it.
  std::optional<std::thread::id> ending_thread;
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

// With the GIL.
bool must_end() {
  return process().ending_thread && *process().ending_thread != std::this_thread::get_id();
}

void check_signals() {
  if (must_end()) {
    PyErr_SetNone(PyExc_SystemExit);
    throw nb::python_error();
  }
  if (PyErr_CheckSignals() != 0) {
    throw nb::python_error();
  }
}

// Taking the GIL may have to wait 5 ms for another thread, so it is taken seldom.
std::function<bool()> signal_watch() {
  return [next = Clock::now() + kPause]() mutable {
    if (Clock::now() < next) {
      return false;
    }
    const bool is_quiet = call_back(check_signals);
    next = Clock::now() + kPause;
    return !is_quiet;
  };
}

void run(int gpu, const std::function<void()>& work) {
  std::exception_ptr from_python;
  std::exception_ptr from_work;
  std::exception_ptr* const outer = std::exchange(raised, &from_python);
  try {
    const WithoutGil without_gil;
    const InterruptionSource signals(signal_watch());
    std::unique_lock turn(process().turn, std::defer_lock);
    while (!turn.try_lock_for(kPause)) {
      check_interruption();
    }
    const CurrentGpu current(gpu);
    const SerialBlas serial;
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

}  // namespace

std::string Site::name() const {
  return gpu_ == CurrentGpu::kNone ? "cpu" : fmt::format("cuda:{}", gpu_);
}

Context& Site::context(const MeshKeys& mesh) {
  Communicator& ranks = started_world().all();
  const std::string layout = fmt::format("{} {}", mesh.mesh_of(ranks.size()).to_string(), mesh.expert);
  std::unique_ptr<Context>& context = contexts_[layout];
  if (context == nullptr) {
    context = std::make_unique<Context>(ranks, *device_, mesh);
  }
  return *context;
}

Site& site_of_ranks(std::string_view choice) {
  const DeviceChoice chosen = choice_named(choice);
  auto& sites = process().sites_of_ranks;
  if (!sites.contains(chosen)) {
    std::shared_ptr<Site> site;
    run_collective(CurrentGpu::kNone, [&] {
      std::unique_ptr<Device> device = open_device(started_world(), chosen);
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
    const int threads = std::min(omp_get_max_threads(), omp_get_num_procs());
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

WithoutGil::WithoutGil() {
  if (must_end()) {
    check_signals();
  }
  ++process().calls;
  thread_state_ = PyEval_SaveThread();
}

WithoutGil::~WithoutGil() {
  PyEval_RestoreThread(static_cast<PyThreadState*>(thread_state_));
  --process().calls;
}

void end_other_calls() {
  process().ending_thread = std::this_thread::get_id();
  while (process().calls > 0) {
    check_signals();
    const nb::gil_scoped_release without_gil;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void dispose(const Site& site, const std::function<void()>& destroy) noexcept {
  try {
    if (getpid() == process().id || site.gpu() == CurrentGpu::kNone) {
      run(site.gpu(), destroy);
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a failed GPU has said so before.
  }
}

}  // namespace shoal::python
