// `shoal.train`, and what its callbacks see.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "bindings.h"
#include "holder.h"
#include "shoal/comm/watchdog.h"
#include "shoal/engine/agreement.h"
#include "shoal/engine/run_folder.h"
#include "shoal/engine/saver.h"
#include "shoal/engine/trainer.h"

namespace shoal::python {
namespace {

namespace nb = nanobind;

// The run that has the turn.
bool is_training = false;
Saver* running_saver = nullptr;

class Run final : public Holder, public RunObserver {
 public:
  explicit Run(Site& site) : site_(site) {}

  // Either callback may be None.
  std::optional<std::string> train(const Options& options, const std::filesystem::path& out, bool resume,
                                   bool continues, bool progress, nb::handle on_step, nb::handle on_metrics) {
    const World& ranks = world();
    on_step_ = on_step;
    on_metrics_ = on_metrics;
    const Options keys = options.clone();
    const TrainRequest request{.out = out,
                               .resume = resume || continues,
                               .progress_bar = progress,
                               .continues = continues,
                               .all_ranks_fail = [&ranks] { return ranks.all_ranks_fail(); },
                               .observer = this};
    std::optional<std::string> line;
    run_together(site_, [&] { line = run_job(ranks.all(), keys, request); });
    return line;
  }

  void finish() { wish_ = std::max(wish_.load(), Wish::finish); }

  void stop() { wish_ = Wish::stop; }
  bool has_started() const { return has_started_; }

  Site& site() const override { return site_; }
  void before_writing() override { running_saver->expect_other_changes(); }

  Model& model() override {
    ensure(model_ != nullptr, "a run has a model only while it trains");
    return *model_;
  }

  bool watches_steps() const override { return !on_step_.is_none(); }
  Wish wish() const override { return wish_; }

  void step_done(Index step, double loss) override {
    call([&] { on_step_(step, loss); });
  }

  void measured(const std::string& line) override {
    if (!on_metrics_.is_none()) {
      call([&] { on_metrics_(line); });
    }
  }

  void borrow(Model* model, Saver* saver) override {
    has_started_ = true;
    model_ = model;
    running_saver = saver;
  }

 private:
  struct Training {
    Training() { require(!std::exchange(is_training, true), "a callback cannot start another run"); }
    Training(const Training&) = delete;
    Training& operator=(const Training&) = delete;
    ~Training() { is_training = false; }
  };

  std::optional<std::string> run_job(Communicator& ranks, const Options& keys, const TrainRequest& request) {
    const Training training;
    std::unique_ptr<Job> job;
    collectively(ranks, [&] { job = std::make_unique<Job>(keys); });
    std::optional<Watchdog> watchdog;
    if (job->train.timeout > 0) {
      watchdog.emplace(ranks, RunFolder(request.out).roll_call(), job->train.timeout);
    }
    require_same_job(ranks, *job);
    return shoal::train(site_.context(job->mesh), *job, request);
  }

  void call(const std::function<void()>& python) {
    if (!call_back(python)) {
      wish_ = Wish::stop;
    }
  }

  Site& site_;
  nb::handle on_step_, on_metrics_;
  bool has_started_ = false;
  Model* model_ = nullptr;
  std::atomic<Wish> wish_ = Wish::go_on;
};

}  // namespace

void await_saving() {
  if (running_saver != nullptr) {
    running_saver->await_part();
  }
}

void bind_training(nb::module_& module) {
  nb::class_<Run, Holder>(module, "Run")
      .def(nb::init<Site&>())
      .def("train", &Run::train, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg().none())
      .def("has_started", &Run::has_started)
      .def("stop", &Run::stop)
      .def("finish", &Run::finish);
}

}  // namespace shoal::python
