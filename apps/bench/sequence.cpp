#include "shoal/bench/sequence.h"

#include <cmath>
#include <deque>
#include <numeric>

#include "shoal/bench/operators.h"
#include "shoal/bench/sequence_rig.h"
#include "shoal/layers/sequence/attention.h"
#include "shoal/layers/sequence/positions.h"

namespace shoal {
namespace {

constexpr Index kWidth = 512;
constexpr Index kHeads = 4;
constexpr Index kHeadWidth = 128;
constexpr Index kBlocks = 4;

// A CPU takes the first sixteenth of the sequences.
std::vector<Index> lengths_of(Histories histories, const Device& device) {
  const bool is_jagged = histories == Histories::jagged;
  std::vector<Index> lengths((is_jagged ? 64 : 32) / (device.is_cuda() ? 1 : 16));
  for (Index i = 0; i < count_of(lengths); ++i) {
    lengths[i] = is_jagged ? 32 * (1 + 37 * i % 64) : 4096;
  }
  return lengths;
}

// Few enough for the reference kernels.
std::vector<Index> checked_lengths(const Device& device) {
  return device.is_cuda() ? std::vector<Index>{1216, 32, 352} : std::vector<Index>{160, 32};
}

// Of both products, below the diagonal.
double attention_operations(const std::vector<Index>& lengths) {
  double pairs = 0;
  for (const Index length : lengths) {
    pairs += static_cast<double>(length * (length + 1)) / 2;
  }
  return pairs * 4 * kHeads * kHeadWidth;
}

class RandomTensors {
 public:
  explicit RandomTensors(Device& device) : device_(device) {}

  Tensor make(Index rows, std::optional<DType> type = {}) {
    const Tensor tensor =
        buffers_.emplace_back(device_).resize(rows, kWidth, type.value_or(type_for(device_)));
    fill_randomly(device_, tensor, RandomKey(buffers_.size()));
    return tensor;
  }

 private:
  Device& device_;
  std::deque<TensorBuffer> buffers_;
};

class PositionWork {
 public:
  PositionWork(Device& device, const std::vector<Index>& lengths, bool tuned)
      : batch_(device, lengths),
        tensors_(device),
        times_(device, rising_times(batch_.jagged().tokens)),
        positions_(device, tuned),
        tables_{tensors_.make(8192), tensors_.make(2049)},
        d_tables_{tensors_.make(8192, DType::f32), tensors_.make(2049, DType::f32)},
        x_(tensors_.make(times_.size())),
        y_(tensors_.make(times_.size())),
        dy_(tensors_.make(times_.size())),
        dx_(tensors_.make(times_.size())) {
    forward();
    backward();
  }

  void forward() { positions_.add(batch_.jagged(), {.times = times_.data()}, tables_, alpha_, x_, y_); }

  void backward() { positions_.backward(alpha_, dy_, {dx_}, d_tables_); }

  std::vector<Tensor> results() const { return {y_, dx_, d_tables_.positions, d_tables_.times}; }

 private:
  // Up to a day apart.
  static std::vector<std::int64_t> rising_times(Index count) {
    std::vector<std::int64_t> times(count, 1'700'000'000);
    for (Index i = 1; i < count; ++i) {
      times[i] = times[i - 1] + RandomKey(1).below(i, 86'400);
    }
    return times;
  }

  JaggedBatch batch_;
  RandomTensors tensors_;
  Array<std::int64_t> times_;
  Positions positions_;
  float alpha_ = std::sqrt(float{kWidth});
  PositionTables tables_, d_tables_;
  Tensor x_, y_, dy_, dx_;
};

class AttentionWork {
 public:
  AttentionWork(Device& device, const std::vector<Index>& lengths, bool tuned)
      : device_(device),
        tuned_(tuned),
        batch_(device, lengths),
        tensors_(device),
        inputs_{batch_.jagged(), kHeads, make_heads(), make_heads(), make_heads()},
        out_(make_heads()),
        gradients_{make_heads(), make_heads(), make_heads(), make_heads()},
        weighting_{1 / std::sqrt(float{kHeadWidth}), 1 / static_cast<float>(batch_.jagged().longest)} {
    forward();
    backward();
  }

  void forward() const { attend(device_, tuned_, inputs_, weighting_, out_); }
  void backward() const { attend_backward(device_, tuned_, inputs_, weighting_, gradients_); }

  std::vector<Tensor> results() const {
    return {out_.tensor, gradients_.dq.tensor, gradients_.dk.tensor, gradients_.dv.tensor};
  }

 private:
  Heads make_heads() { return Heads::packed(tensors_.make(batch_.jagged().tokens), kHeads); }

  Device& device_;
  bool tuned_;
  JaggedBatch batch_;
  RandomTensors tensors_;
  AttentionInputs inputs_;
  Heads out_;
  AttentionGradients gradients_;
  MaskedSilu weighting_;
};

class StuWork {
 public:
  StuWork(Device& device, const std::vector<Index>& lengths, bool tuned, bool recomputes)
      : batch_(device, lengths),
        stack_(device, batch_, kWidth, kBlocks,
               {.heads = kHeads,
                .key_width = kHeadWidth,
                .value_width = kHeadWidth,
                .alpha = 1 / std::sqrt(float{kHeadWidth}),
                .max_length = batch_.jagged().longest,
                .dropout_rate = 0.1F,
                .recomputes = recomputes},
               type_for(device), tuned) {
    fill_randomly(device, stack_.x(), RandomKey(1));
    fill_randomly(device, stack_.dy(), RandomKey(2));
    run();
  }

  void run() { stack_.run(); }
  std::vector<Tensor> results() const { return {stack_.y(), stack_.dx()}; }

 private:
  JaggedBatch batch_;
  StuStack stack_;
};

double tokens_of(const std::vector<Index>& lengths) {
  return std::accumulate(lengths.begin(), lengths.end(), 0.0);
}

double bytes_of_tensor(const std::vector<Index>& lengths, const Device& device) {
  return tokens_of(lengths) * static_cast<double>(kWidth * size_of(type_for(device)));
}

}  // namespace

BenchmarkResult time_position(Context& context, Direction direction) {
  Device& device = context.device();
  require_agreement(device, [&](bool tuned) {
    return std::make_unique<PositionWork>(device, checked_lengths(device), tuned);
  });
  const std::vector<Index> lengths = lengths_of(Histories::jagged, device);
  PositionWork work(device, lengths, true);
  return time_repeats(device, {2 * bytes_of_tensor(lengths, device), 0},
                      [&] { direction == Direction::forward ? work.forward() : work.backward(); });
}

BenchmarkResult time_attention(Context& context, Histories histories, Direction direction) {
  Device& device = context.device();
  require_agreement(device, [&](bool tuned) {
    return std::make_unique<AttentionWork>(device, checked_lengths(device), tuned);
  });
  const std::vector<Index> lengths = lengths_of(histories, device);
  const AttentionWork work(device, lengths, true);
  const bool is_forward = direction == Direction::forward;
  const Work least{(is_forward ? 4 : 7) * bytes_of_tensor(lengths, device),
                   (is_forward ? 1 : 2.5) * attention_operations(lengths)};
  return time_repeats(device, least, [&] { is_forward ? work.forward() : work.backward(); });
}

BenchmarkResult time_stu(Context& context, bool recomputes) {
  Device& device = context.device();
  require_agreement(device, [&](bool tuned) {
    return std::make_unique<StuWork>(device, checked_lengths(device), tuned, recomputes);
  });
  const std::vector<Index> lengths = lengths_of(Histories::jagged, device);
  StuWork work(device, lengths, true, recomputes);
  constexpr double kWeights = 7 * kWidth * kHeads * kHeadWidth;
  const double operations =
      kBlocks * (6 * kWeights * tokens_of(lengths) + 3.5 * attention_operations(lengths));
  return time_repeats(device, {0, operations}, [&] { work.run(); });
}

}  // namespace shoal
