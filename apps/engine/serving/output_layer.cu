#include <numeric>

#include "shoal/engine/serving/output_layer.h"
#include "shoal/framework/graph.h"
#include "shoal/framework/launch.h"

namespace shoal {
namespace {

using Kind = ModelOutput::Kind;

struct WriteValues {
  Tensor x;
  const std::int32_t* offsets;  // If only each sequence's last token counts.
  bool is_logit;
  Tensor results;

  SHOAL_HOST_DEVICE void operator()(Index r, Index c) const {
    const float value = x(offsets != nullptr ? offsets[r + 1] - 1 : r, c);
    results.set(r, c, is_logit ? 1 / (1 + expf(-value)) : value);
  }
};

struct WriteDots {
  Tensor x, y, results;

  SHOAL_HOST_DEVICE void operator()(Index r, Lanes lanes) const {
    const float dot = lanes.sum(x.cols, [&](Index c) { return x(r, c) * y(r, c); });
    if (lanes.leader()) {
      results.set(r, 0, dot);
    }
  }
};

}  // namespace

OutputLayer::OutputLayer(Setup& setup, Kind kind, const TensorBuffer& results, std::vector<Index>& widths)
    : kind_(kind),
      results_(results),
      takes_last_tokens_(setup.graph().schema().has_sequences() && !setup.graph().schema().has_candidates()) {
  setup.works_on_any_rows();
  const Index width = setup.common_input_width();
  columns_.begin = std::reduce(widths.begin(), widths.end());
  columns_.end = columns_.begin + widths.emplace_back(kind == Kind::dot ? 1 : width);
}

void OutputLayer::forward(const Pass& pass) {
  const Tensor mine = results_.view().columns(columns_.begin, columns_.size());
  if (kind_ == Kind::dot) {
    for_rows(pass.device(), mine.rows, WriteDots{pass.input(0), pass.input(1), mine});
    return;
  }
  for_each(pass.device(), mine.rows, mine.cols,
           WriteValues{pass.input(0), takes_last_tokens_ ? pass.jagged().offsets : nullptr,
                       kind_ == Kind::probability, mine});
}

}  // namespace shoal
