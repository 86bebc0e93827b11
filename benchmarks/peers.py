"""Other tools, each set up as an expert would for many solves of one mass-action network.

Each solver takes a network, its conditions and the output times, and returns named makers. A
maker takes a tolerance, and gives a function from the parameters' values to [condition, time,
species].
"""

import re

import numpy as np

from thermokin.io.sbml_export import to_sbml


def starts(net, conditions):
    return np.array([list(net.with_values(c).initial.values()) for c in conditions.values()])


def equations(net, species, parameter):
    """Return the rate of each reaction, and the derivative of each species in terms of v0, v1..."""
    names = {name: species(i) for i, name in enumerate(net.species)}
    names |= {name: parameter(i) for i, name in enumerate(net.parameters)}
    rates = [re.sub(r"[A-Za-z_]\w*", lambda m: names[m[0]], str(r.rate)) for r in net.reactions]
    terms = {name: [] for name in net.species}
    for j, reaction in enumerate(net.reactions):
        for name, change in reaction.changes.items():
            terms[name] += [f"{'+' if change.value > 0 else '-'} v{j}"] * int(abs(change.value))
    return rates, [" ".join(parts).removeprefix("+ ") for parts in terms.values()]


def roadrunner(net, conditions, times):
    import roadrunner

    runner = roadrunner.RoadRunner(to_sbml(net))
    x0 = starts(net, conditions)
    model = runner.model
    assert model.getNumFloatingSpecies() == len(net.species)  # in order, under valid ids
    where = np.array([model.getGlobalParameterIds().index(n) for n in net.parameters], np.int32)
    legs = list(enumerate(zip([0, *times[:-1]], np.diff(times, prepend=0).tolist(), strict=True)))

    def make(rtol):
        solver = runner.integrator
        solver.relative_tolerance, solver.absolute_tolerance = rtol, rtol * 1e-3

        def solve(k, owner=runner):  # the model and the solver live only as long as their owner
            x = np.empty((len(x0), len(times), x0.shape[1]))
            model.setGlobalParameterValues(where, k)
            for c, start in enumerate(x0):
                model.setFloatingSpeciesAmounts(start)
                model.setTime(0.0)
                solver.restart(0.0)
                for i, leg in legs:
                    solver.integrate(*leg)
                    x[c, i] = model.getFloatingSpeciesAmounts()
            return x

        return solve

    return {"libRoadRunner": make}


def numbalsoda(net, conditions, times):
    import numba
    from numbalsoda import dop853, lsoda, lsoda_sig

    rates, sums = equations(net, "x[{}]".format, "k[{}]".format)
    lines = [f"v{j} = {v}" for j, v in enumerate(rates)] + [
        f"dx[{i}] = {s}" for i, s in enumerate(sums)
    ]
    scope = {}
    exec("def derivative(t, x, dx, k):\n " + "\n ".join(lines), scope)
    derivative = numba.cfunc(lsoda_sig)(scope["derivative"])
    x0, grid = starts(net, conditions), np.r_[0, times]

    @numba.njit
    def solve(address, is_explicit, k, rtol):
        x = np.empty((len(x0), len(grid) - 1, x0.shape[1]))
        for c in range(len(x0)):
            arguments = address, x0[c].copy(), grid.copy(), k, rtol, rtol * 1e-3, 10**6
            x[c] = (dop853(*arguments)[0] if is_explicit else lsoda(*arguments)[0])[1:]
        return x

    return {
        name: lambda rtol, explicit=explicit: lambda k: solve(derivative.address, explicit, k, rtol)
        for name, explicit in [("numbalsoda DOP853 (not stiff)", True), ("numbalsoda LSODA", False)]
    }


def diffsol(net, conditions, times, sensitivities=False):
    """With `sensitivities`, a solve also returns d(species)/d(parameter), as the last axis."""
    import pydiffsol

    x0, count = starts(net, conditions), len(net.parameters)
    varied = np.flatnonzero(np.ptp(x0, axis=0))
    rates, sums = equations(net, "x{}".format, "k{}".format)
    inputs = [f"k{i} = 1" for i in range(count)] + [f"start{i} = 1" for i in varied]
    states = [f"x{i} = {f'start{i}' if i in varied else x}" for i, x in enumerate(x0[0].tolist())]
    code = [f"in_i {{ {', '.join(inputs)} }}", f"u_i {{ {', '.join(states)} }}"]
    code += [f"v{j} {{ {v} }}" for j, v in enumerate(rates)] + [f"F_i {{ {', '.join(sums)} }}"]
    ode = pydiffsol.Ode("\n".join(code), pydiffsol.llvm, matrix_type=pydiffsol.nalgebra_dense)
    rows = np.column_stack([np.zeros((len(x0), count)), x0[:, varied]])

    def make(method, rtol):
        ode.ode_solver, ode.rtol, ode.atol = method, rtol, rtol * 1e-3

        def solve(k):
            rows[:, :count] = k
            if not sensitivities:
                return np.array([ode.solve_dense(row, times).ys.T for row in rows])
            runs = [ode.solve_fwd_sens(row, times) for row in rows]
            slopes = np.array([run.sens[:count] for run in runs]).transpose(0, 3, 2, 1)
            return np.array([run.ys.T for run in runs]), slopes

        return solve

    methods = {"pydiffsol Tsit45 (not stiff)": pydiffsol.tsit45, "pydiffsol BDF": pydiffsol.bdf}
    return {name: lambda rtol, m=method: make(m, rtol) for name, method in methods.items()}


def amici_model(sbml_path, net, folder):
    """Compile a model whose species are all observed with log-normal noise of 0.3."""
    import amici

    channels = [
        amici.MeasurementChannel(f"y_{s}", formula=s, noise_distribution="log-normal", sigma=0.3)
        for s in net.species
    ]
    return amici.SbmlImporter(str(sbml_path)).sbml2amici("peer", folder, observation_model=channels)


def pypesto_posterior(model, net, conditions, times, data, rtol):
    """Return pyPESTO's problem straight on AMICI, with flat priors on the log constants."""
    import pypesto
    from amici.sim import sundials

    model.set_timepoints(times)
    model.set_parameter_scale(sundials.ParameterScaling.ln)
    solver = model.create_solver()
    experiments = [sundials.ExpData(model.get()) for _ in data]
    solver.set_relative_tolerance(rtol)
    solver.set_absolute_tolerance(rtol * 1e-3)
    solver.set_sensitivity_method(sundials.SensitivityMethod.forward)
    assert tuple(model.get_state_ids()) == net.species
    for experiment, start, values in zip(experiments, starts(net, conditions), data, strict=True):
        experiment.set_measurements(values.ravel())
        experiment.x0 = start.tolist()
    truth = np.log([net.parameters[name] for name in model.get_free_parameter_ids()])
    objective = pypesto.AmiciObjective(model, solver, experiments, guess_steadystate=False)
    return pypesto.Problem(objective, truth - 10, truth + 10, x_guesses=[truth])


def pypesto_problem(yaml_path, folder):
    """Compile a PEtab problem with AMICI in `folder`, and return it as pyPESTO's problem."""
    from pypesto.petab import PetabImporter

    importer = PetabImporter.from_yaml(str(yaml_path), output_folder=str(folder))
    return importer.create_problem(verbose=False, force_compile=True)
