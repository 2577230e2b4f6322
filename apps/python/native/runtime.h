// What a Python process has one of: its ranks, its devices, and the right to use them.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "meetings.h"
#include "shoal/engine/context.h"
#include "shoal/framework/current_gpu.h"

namespace shoal::python {

// A device, which lives as long as the process.
class Site {
 public:
  Site(std::unique_ptr<Device> device, int gpu)
      : device_(std::move(device)), gpu_(gpu), stream_(device_->native_stream()) {}

  Device& device() const { return *device_; }
  int gpu() const { return gpu_; }  // Its ordinal, or CurrentGpu::kNone.
  // The main one, as DLPack and PyTorch take it.
  std::uintptr_t stream() const { return reinterpret_cast<std::uintptr_t>(stream_); }
  // "cpu" or "cuda:0".
  std::string name() const;
  // Collective, in `run_together`. Contexts are kept, so that no destructor has to communicate.
  Context& context(const MeshKeys& mesh = {});

 private:
  std::unique_ptr<Device> device_;
  int gpu_;
  void* stream_;
  std::map<std::string, std::unique_ptr<Context>> contexts_;
};

// All of these are called with the GIL.

// Collective. This rank's device for "auto", "cpu" or "cuda".
Site& site_of_ranks(std::string_view choice);
// For work that one rank does by itself. It starts no MPI.
Site& site_of_own(int gpu = CurrentGpu::kNone);

// Runs `work` without the GIL, when no other thread is at work, and with the site's GPU as the current one.
// Python's signal handlers run at each `check_interruption`, and what they raise comes out of this call.
void run_alone(const Site& site, const std::function<void()>& work);
// The same for collective work. If it fails on some ranks and leaves others waiting, the job is aborted.
void run_together(const Site& site, const std::function<void()>& work);

// For work that needs no turn.
class WithoutGil {
 public:
  WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  void* thread_state_;
};

// In `work`: calls Python. If that raises, the result is false, and the exception is kept for the end of
// `work`, which should hurry there.
bool call_back(const std::function<void()>& python);

// Waits for other threads' calls, which it interrupts. Any that they make later raise SystemExit, since a
// thread that Python ends within C++ would abort the process.
void end_other_calls();
// As `run_alone`, for a destructor. It does nothing on a GPU that has failed, or is a parent process's.
void dispose(const Site& site, const std::function<void()>& destroy) noexcept;

// Owns what uses a site's device, and destroys it as `run_alone` would.
template <class T>
class OnSite {
 public:
  explicit OnSite(Site& site) : site_(site) {}
  OnSite(const OnSite&) = delete;
  OnSite& operator=(const OnSite&) = delete;

  ~OnSite() {
    dispose(site_, [this] { object_.reset(); });
    static_cast<void>(object_.release());  // NOLINT(bugprone-unused-return-value)
  }

  // Within `run_alone` or `run_together`.
  template <class... Args>
  void emplace(Args&&... args) {
    object_ = std::make_unique<T>(std::forward<Args>(args)...);
  }

  Site& site() const { return site_; }
  T& operator*() const { return *object_; }
  T* operator->() const { return object_.get(); }

 private:
  Site& site_;
  std::unique_ptr<T> object_;
};

}  // namespace shoal::python
