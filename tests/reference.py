"""The learner written the slow and obvious way: one episode, step and pair at a time, with one-hots."""

import torch
from torch.distributions import Normal, kl_divergence
from torch.nn.functional import elu, one_hot

from hibcg.comm import HIBCG


def scale_and_units(comm, layer, receiver, sender):
    """The prior's scale for an edge between two groups, and the units of its mean and deviation."""
    options = comm.options
    scale = options.sigma_intra if receiver == sender else options.sigma_cross
    scale = {"flat": options.sigma_flat, "matched": comm.prior.scales[layer, receiver, sender]}.get(
        options.prior, scale
    )
    if options.edge_units == "absolute":
        return scale, 1, 1
    if options.prior != "matched":
        return scale, scale, scale
    exposure = 2 * (10 * comm.prior.exposure[layer, receiver, sender]).sigmoid()
    return scale, options.sigma_intra * exposure, options.sigma_intra * exposure.sqrt()


def talk(comm, obs, evidence):
    """Messages [n, W] among the n living agents, and the KL of each edge in each layer."""
    options, n = comm.options, len(obs)
    group = evidence.argmax(-1)
    features = comm.embed(obs).relu()
    receiver, sender = comm.first_graph.project(features).chunk(2, -1)
    edge_kl = []
    for layer, convolution in enumerate(comm.convolutions):
        updated = []
        for i in range(n):
            heard, degree = torch.zeros(comm.width), torch.zeros(())
            for j in set(range(n)) - {i}:
                soft = (receiver[i] @ sender[j]).sigmoid()
                if options.aib:
                    encoder, block = comm.edge_encoders[layer], (layer, int(group[i]), int(group[j]))
                    query, key = encoder.project(features + comm.address(obs)).chunk(2, -1)
                    spread = encoder.spread(features + comm.address(obs)).clamp(-5, 3)
                    scale, mean_unit, deviation_unit = scale_and_units(comm, *block)
                    mean = mean_unit * (query[i] @ key[j] + encoder.skip * soft)
                    deviation = deviation_unit * ((spread[i, 0] + spread[j, 1]) / 4).exp()
                    kl = kl_divergence(Normal(mean, deviation), Normal(0, scale))
                    edge_kl.append(((layer, 0, 0) if options.prior == "flat" else block, kl))
                    soft = (mean / options.gate_temperature).sigmoid()
                weight = soft if soft > options.gate_threshold else soft - soft.detach()
                heard, degree = heard + weight * features[j], degree + weight
            updated.append(convolution.own(features[i]) + convolution.heard(heard / degree.clamp(min=1)))
        features = torch.stack(updated).relu()
    return (comm.message_encoder.mean(features) if options.xib else features).tanh(), edge_kl


def q_values(controller, frames, b):
    """One episode's Q-values [T + 1, N, A], zero for the dead, and its edges' KL."""
    comm, agent = controller.comm, controller.agent
    alive, obs, actions = (torch.as_tensor(frames[name][:, b]) for name in ("alive", "obs", "actions"))
    agents, n_actions = alive.shape[1], controller.head.out_features
    weight = torch.cat([agent.encode.weight, agent.identities.T, agent.last_actions.T], 1)
    hidden, qs, edge_kl = torch.zeros(agents, agent.gru.hidden_size), [], []
    for t, living in enumerate(alive):
        messages = torch.zeros(agents, comm.width)
        if isinstance(comm, HIBCG) and living.any():
            window = slice(max(t + 1 - comm.options.group_window, 0), t + 1)
            if comm.options.group_source == "network":
                scores = comm.divider.evidence(obs[window])
            else:
                present = alive[window, :, None]
                mean = (obs[window] * present).sum(1, keepdim=True) / present.sum(1, keepdim=True).clamp(
                    min=1
                )
                seen = obs[window] - mean if comm.options.group_centred else obs[window]
                scores = seen @ comm.divider.weight.T + comm.divider.bias
            evidence = (scores * alive[window, :, None]).sum(0)
            messages[living], kl = talk(comm, obs[t, living], evidence[living])
            edge_kl += kl
        inputs = torch.cat([obs[t], messages, torch.eye(agents), one_hot(actions[t], n_actions + 1)], 1)
        stepped = agent.gru((inputs @ weight.T + agent.encode.bias).relu()[None], hidden[None])[0][0]
        hidden = torch.where(living[:, None], stepped, hidden)
        qs.append(controller.head(hidden) * living[:, None])
    return torch.stack(qs), edge_kl


def mix(mixer, q, state):
    if mixer.per_agent:
        return q
    if not hasattr(mixer, "read_state"):
        return q.sum(0, keepdim=True)
    first, second, value, bias = mixer.read_state(state).split(mixer.widths)
    hidden = elu(mixer.scale * q @ mixer.first_weights(first.relu()).abs().view(len(q), -1) + bias)
    return hidden @ mixer.second_weights(second.relu()).abs() + mixer.value(value.relu())


def td_and_aib(learner, frames):
    """The TD loss plus the fully warmed AIB penalty, in evaluation mode."""
    options, errors, blocks = learner.options, [], {}
    for b, length in enumerate(frames["lengths"]):
        alive, state, actions, reward, available = (
            torch.as_tensor(frames[name][:, b])
            for name in ("alive", "state", "actions", "reward", "available")
        )
        q, edge_kl = q_values(learner.controller, frames, b)
        target_q, _ = q_values(learner.target_controller, frames, b)
        for block, kl in edge_kl:
            blocks.setdefault(block, []).append(kl)
        best = (
            (q if options.double_q else target_q).masked_fill(~available, -torch.inf).argmax(-1, keepdim=True)
        )
        values = [
            mix(learner.target_mixer, target_q[t].gather(1, best[t])[:, 0], state[t])
            for t in range(length + 1)
        ]
        if frames["terminated"][b]:
            values[length] = values[length] * 0
        future = values[length]
        for t in reversed(range(length)):
            counted = alive[t] if learner.mixer.per_agent else torch.tensor([True])
            blend = (1 - options.td_lambda) * values[t + 1] + options.td_lambda * future
            future = (reward[t + 1] + options.gamma * blend) * counted
            taken = mix(learner.mixer, q[t].gather(1, actions[t + 1, :, None])[:, 0], state[t])
            errors.append((taken - future)[counted])
    loss = torch.cat(errors).square().mean()
    for block, kls in blocks.items():
        aib = learner.controller.comm.aib
        share = len(kls) / sum(len(others) for key, others in blocks.items() if key[0] == block[0])
        rate = torch.stack(kls).mean()
        loss = loss + share * (aib.price * rate + aib.weights[block] * (rate - aib.budget).clamp(min=0))
    return loss
