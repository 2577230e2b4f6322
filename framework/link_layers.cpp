#include "shoal/framework/link_layers.h"

#include "shoal/framework/combine.h"

namespace shoal {
namespace {

class Collective final : public Layer {
 public:
  explicit Collective(const Conversion& conversion) : conversion_(conversion) {}

  void forward(const Pass& pass) override {
    if (conversion_.from != conversion_.to) {
      pass.links().reshard(conversion_.from, conversion_.to, conversion_.width, pass.input(0),
                           {pass.output()});
    }
  }

  void backward(const Pass& pass) override {
    if (!pass.needs_grad(0)) {
      return;
    }
    if (conversion_.passes_gradient()) {
      pass.pass_gradient(0);
      return;
    }
    pass.links().reshard(conversion_.gradient, gradient_of(conversion_.from), conversion_.width,
                         pass.output_grad(), pass.grad(0));
  }

 private:
  Conversion conversion_;
};

Tensor in_message(Tensor like, Links& links, std::byte* (Links::*next)(Index)) {
  like.stride = padded(like.cols);
  like.data = (links.*next)(like.bytes());
  return like;
}

void write_message(const Pass& pass, const Tensor& from) {
  combine(pass.device(), {&from, 1}, {in_message(from, pass.links(), &Links::outgoing)});
}

void read_message(const Pass& pass, const GradTensor& to) {
  const Tensor from = in_message(to.tensor, pass.links(), &Links::incoming);
  combine(pass.device(), {&from, 1}, to);
}

class Send final : public Layer {
 public:
  void forward(const Pass& pass) override { write_message(pass, pass.input(0)); }
  void backward(const Pass& pass) override { read_message(pass, pass.grad(0)); }
};

class Receive final : public Layer {
 public:
  void forward(const Pass& pass) override { read_message(pass, {pass.output()}); }
  void backward(const Pass& pass) override { write_message(pass, pass.output_grad()); }
};

}  // namespace

std::unique_ptr<Layer> make_link_layer(const NodeInfo& node) {
  if (node.kind == NodeInfo::Kind::send) {
    return std::make_unique<Send>();
  }
  if (node.kind == NodeInfo::Kind::receive) {
    return std::make_unique<Receive>();
  }
  ensure(node.kind == NodeInfo::Kind::collective, "'{}' has not been lowered", node.name);
  return std::make_unique<Collective>(node.conversion);
}

}  // namespace shoal
