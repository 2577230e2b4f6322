#include <nanobind/stl/string.h>

#include "operands.h"
#include "operations.h"
#include "shoal/layers/sequence/positions.h"

namespace shoal::python {
namespace {

constexpr Index kAny = Borrowed::kAny;
constexpr Index kMostTableRows = Index{1} << 24;  // A bucket's number passes through a float.

// Sequences from checked offsets, on the device.
class Sequences {
 public:
  // `targets` is empty, or has a count for each sequence.
  Sequences(Device& device, const std::vector<Index>& offsets, const std::vector<Index>& targets)
      : offsets_(device, std::vector<std::int32_t>(offsets.begin(), offsets.end())),
        targets_(device, std::vector<std::int32_t>(targets.begin(), targets.end())),
        tags_(device) {
    std::vector<std::int64_t> tags;
    tags.reserve(offsets.back());
    for (Index sample = 0; sample + 1 < count_of(offsets); ++sample) {
      const Index length = offsets[sample + 1] - offsets[sample];
      longest_ = std::max(longest_, length);
      for (Index position = 0; position < length; ++position) {
        tags.push_back(Jagged::make_tag(sample, position));
      }
    }
    tags_.assign(tags);
  }

  Jagged jagged() const {
    return {offsets_.size() - 1, tags_.size(), longest_, offsets_.data(), tags_.data(), targets_.data()};
  }

 private:
  Array<std::int32_t> offsets_, targets_;
  Array<std::int64_t> tags_;
  Index longest_ = 0;
};

// The arguments of a forward or a backward pass. `tokens` is the input of one, or the gradient of the other.
class PositionCall {
 public:
  PositionCall(nb::handle tokens, const std::string& name, nb::handle offsets, nb::handle table,
               nb::handle targets, bool interleaves_targets, float alpha)
      : site_(site_of_own(gpu_of(tokens, name))),
        tokens_(borrow_matrix(tokens, name, site_)),
        offsets_(offsets, "offsets", site_, Borrowed::Reach::site_or_host),
        position_table_(borrow_table(table, "position_table")),
        targets_(borrow_if_given(targets, "num_targets", site_, Borrowed::Reach::site_or_host)),
        rule_{interleaves_targets},
        alpha_(alpha) {
    offsets_.expect_type({"int32", "int64"}).expect_shape({kAny});
    require(offsets_.size() >= 1, "offsets: expected one for each sequence and one more, found none");
    if (targets_) {
      targets_->expect_type({"int32", "int64"}).expect_shape({samples()});
    }
  }

  void use_times(nb::handle timestamps, nb::handle table, nb::handle query_times, Index contextual,
                 bool has_log_buckets, float increment) {
    timestamps_.emplace(timestamps, "timestamps", site_);
    timestamps_->expect_type({"int64"}).expect_shape({tokens_.shape().front()});
    time_table_ = borrow_table(table, "time_table");
    query_times_ = borrow_if_given(query_times, "query_times", site_);
    if (query_times_) {
      rule_.query_times = query_times_->expect_type({"int64"}).expect_shape({samples()}).data<std::int64_t>();
    }
    const Index positions = position_table_.shape().front();
    require(contextual <= positions, "contextual: expected at most the {} rows of position_table, found {}",
            positions, contextual);
    rule_.times = timestamps_->data<std::int64_t>();
    rule_.contextual = static_cast<std::int32_t>(contextual);
    rule_.has_log_buckets = has_log_buckets;
    rule_.increment = increment;
  }

  nb::tuple forward(nb::handle make) const {
    ResultMaker results(make, site_);
    const Borrowed y = results.add(tokens_.shape(), tokens_.type());
    run_alone(site_, [&] {
      Device& device = site_.device();
      const Sequences sequences = read_sequences();
      const LoadableMatrix x(device, tokens_);
      const LoadableMatrix position_table(device, position_table_);
      std::optional<LoadableMatrix> time_table;
      if (time_table_) {
        time_table.emplace(device, *time_table_);
      }
      const PositionTables tables{position_table.view(), time_table ? time_table->view() : Tensor{}};
      Positions positions(device, true);
      positions.add(sequences.jagged(), rule_, tables, alpha_, x.view(), y.matrix());
      device.synchronize();
    });
    return results.all();
  }

  nb::tuple backward(nb::handle make) const {
    ResultMaker results(make, site_);
    const Tensor dx = results.add(tokens_.shape(), tokens_.type()).matrix();
    PositionTables d_tables{results.add(position_table_.shape(), "float32").matrix()};
    if (time_table_) {
      d_tables.times = results.add(time_table_->shape(), "float32").matrix();
    }
    run_alone(site_, [&] {
      Device& device = site_.device();
      const Sequences sequences = read_sequences();
      const LoadableMatrix dy(device, tokens_);
      device.fill(d_tables.positions.data, 0, d_tables.positions.bytes());
      device.fill(d_tables.times.data, 0, d_tables.times.bytes());
      Positions positions(device, true);
      // A forward pass over no columns only chooses each token's rows.
      const PositionTables heights{d_tables.positions.columns(0, 0), d_tables.times.columns(0, 0)};
      positions.add(sequences.jagged(), rule_, heights, alpha_, dx.columns(0, 0), dx.columns(0, 0));
      positions.backward(alpha_, dy.view(), {dx}, d_tables);
      device.synchronize();
    });
    return results.all();
  }

 private:
  Index samples() const { return offsets_.size() - 1; }

  Borrowed borrow_table(nb::handle array, std::string name) const {
    Borrowed table = borrow_matrix(array, std::move(name), site_);
    const Index rows = table.expect_shape({kAny, tokens_.shape().back()}).shape().front();
    require(rows >= 1 && rows <= kMostTableRows, "{}: expected 1 to {} rows, found {}", table.name(),
            kMostTableRows, rows);
    return table;
  }

  Sequences read_sequences() const {
    Device& device = site_.device();
    const std::vector<Index> offsets = read_integers(device, offsets_);
    const Index tokens = tokens_.shape().front();
    require(offsets.front() == 0 && offsets.back() == tokens,
            "offsets: expected them to run from 0 to the {} rows of {}, found {} to {}", tokens,
            tokens_.name(), offsets.front(), offsets.back());
    const auto fall = std::ranges::is_sorted_until(offsets);
    require(fall == offsets.end(), "offsets: entry {} is less than the one before it",
            fall - offsets.begin());

    const std::vector<Index> targets = targets_ ? read_integers(device, *targets_) : std::vector<Index>();
    for (Index sample = 0; sample < count_of(targets); ++sample) {
      const Index most = (offsets[sample + 1] - offsets[sample]) / (rule_.interleaves_targets ? 2 : 1);
      require(targets[sample] >= 0 && targets[sample] <= most,
              "num_targets: expected 0 to {} for sequence {}, found {}", most, sample, targets[sample]);
    }
    return {device, offsets, targets};
  }

  const Site& site_;
  Borrowed tokens_, offsets_, position_table_;
  std::optional<Borrowed> targets_, timestamps_, time_table_, query_times_;
  PositionRule rule_;
  float alpha_;
};

}  // namespace

void bind_positions(nb::module_& module) {
  using nb::arg;
  nb::class_<PositionCall>(module, "PositionCall")
      .def(nb::init<nb::handle, const std::string&, nb::handle, nb::handle, nb::handle, bool, float>(),
           arg("tokens"), arg("name"), arg("offsets"), arg("table"), arg("targets").none(),
           arg("interleaves_targets"), arg("alpha"))
      .def("use_times", &PositionCall::use_times, arg("timestamps"), arg("table"), arg("query_times").none(),
           arg("contextual"), arg("has_log_buckets"), arg("increment"))
      .def("forward", &PositionCall::forward)
      .def("backward", &PositionCall::backward);
}

}  // namespace shoal::python
