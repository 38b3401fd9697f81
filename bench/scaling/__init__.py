"""How fatwood's costs follow the size of the machine and of the job."""
