#pragma once

#include "runtime.h"
#include "shoal/engine/model.h"

namespace shoal::python {

// What has tables that Python may read and write: a model, a run during a callback, or tables by themselves.
class Holder {
 public:
  Holder() = default;
  Holder(const Holder&) = delete;
  Holder& operator=(const Holder&) = delete;
  virtual ~Holder() = default;

  virtual Site& site() const = 0;

  // The rest is called within `run_together`.
  virtual Embeddings& tables() { return model().embeddings(); }
  virtual void before_writing() {}
  virtual Model& model() { fail("these tables belong to no model"); }
};

// Before HDF5 is used, which a run's thread may be in if this is one of its callbacks. Needs no GIL.
void await_saving();

}  // namespace shoal::python
