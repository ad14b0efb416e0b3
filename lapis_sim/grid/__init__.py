"""A real-time data grid: a job is admitted only with reservations that meet its deadline.

A module imports only those that come before it here:

- passive: `reservable`, `site`, `state`
- services: `services`, `reservations`, `catalogue`, `information`, `data_management`, `transfers`,
  `replication`, `transfer_queue`, `own_reservations`
- decisions: `views`, `algorithms`, `admission`, `brokers`
- assembly: `figures`, `grid`, `scheduler`

Every service is given the one whole `Grid`, but declares it as the base class of `Grid` that holds
only the layers below it, such as `GridWithCatalogue`.
"""
