// How a program that embeds the trainer follows a run, and steers it.
#pragma once

#include <string>

#include "shoal/framework/base.h"

namespace shoal {

class Model;
class Saver;

// Every rank's is called at the same points, where it may communicate. It must not throw.
class RunObserver {
 public:
  enum class Wish : std::uint8_t {
    go_on,
    finish,  // As if this step were the last.
    stop,    // As on a signal.
  };

  virtual ~RunObserver() = default;

  // The same on all ranks. If so, each step waits for the device.
  virtual bool watches_steps() const = 0;
  // Before that step's evaluation and save.
  virtual void step_done(Index step, double loss) = 0;
  // A line as in metrics.jsonl.
  virtual void measured(const std::string& line) = 0;
  // One rank's is enough.
  virtual Wish wish() const = 0;

  // The saver must be told before a table is changed. Null ends the loan.
  virtual void borrow(Model* model, Saver* saver) = 0;
};

// Lends a model to an observer, if there is one.
class ModelLoan {
 public:
  ModelLoan(RunObserver* observer, Model& model, Saver& saver) : observer_(observer) {
    if (observer_ != nullptr) {
      observer_->borrow(&model, &saver);
    }
  }

  ModelLoan(const ModelLoan&) = delete;
  ModelLoan& operator=(const ModelLoan&) = delete;

  ~ModelLoan() {
    if (observer_ != nullptr) {
      observer_->borrow(nullptr, nullptr);
    }
  }

 private:
  RunObserver* observer_;
};

}  // namespace shoal
