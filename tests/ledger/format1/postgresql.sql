CREATE TABLE public.respite_format (
    version bigint NOT NULL
);
CREATE TABLE public.respite_records (
    key text NOT NULL COLLATE pg_catalog."C",
    dependency text NOT NULL COLLATE pg_catalog."C",
    scope text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C",
    token bigint NOT NULL,
    due_at bigint,
    claimed_at bigint NOT NULL,
    ended_at bigint,
    ttl_ms bigint NOT NULL,
    fingerprint bytea NOT NULL,
    route text NOT NULL COLLATE pg_catalog."C",
    reconcile_url text COLLATE pg_catalog."C",
    reconcile_replay bigint NOT NULL,
    reconcile_absent text COLLATE pg_catalog."C",
    reconcile_settle_ms bigint NOT NULL,
    queries bigint NOT NULL,
    status bigint NOT NULL,
    answer bytea
);
INSERT INTO public.respite_format VALUES (1);
INSERT INTO public.respite_records VALUES ('done', 'pay', '', 'done', 6784530267284491275, 8105513382233, 1735154982227, 1735154982233, 86400000, '\x1bb98e20992b92909fbaad5c5181890e1263d549f2e0098f1701e8fd3f0b9752', '', NULL, 0, NULL, 60000, 0, 201, '\x3230312053637269707465640d0a4c6f636174696f6e3a202f636861726765732f310d0a0d0a00ff6d616465');
INSERT INTO public.respite_records VALUES ('scoped', 'pay', '836501e69990183d068ed21dd9ddc674', 'done', 7163754532790909711, 8105513382350, 1735154982345, 1735154982350, 86400000, '\x3977b4509a8be1b3400faf5083f0c8e974eaf2b095ef69a770bf7d2079c2995a', '', NULL, 0, NULL, 60000, 0, 201, '\x3230312053637269707465640d0a0d0a666f722061');
INSERT INTO public.respite_records VALUES ('too long', 'pay', '', 'done', -4458193233410752766, 8105513382481, 1735154982474, 1735154982481, 86400000, '\x2f8eccb08a2e035bba905862d7b6069af3eba106400d5b778ddebdbc22ac45a6', '', NULL, 0, NULL, 60000, 0, 0, NULL);
INSERT INTO public.respite_records VALUES ('error', 'pay', '', 'unknown', 6994110069548988719, NULL, 1735154982597, 1735154982600, 86400000, '\x1e8023b55aaadf39df13bd068d06b681fdf3e543bb65bffbff6cfef76c12cf12', '', NULL, 0, NULL, 60000, 0, 500, '\x3530302053637269707465640d0a0d0a6f6f7073');
INSERT INTO public.respite_records VALUES ('lost', 'pay', '', 'unknown', 3153513912187613636, 1735154983742, 1735154982738, 1735154982742, 86400000, '\x2d94b7281b76c0c365c1d3d210c811585ad262e4ff8199990b524f3cd750b8ae', '', 'http://127.0.0.1/7', 1, '404,410', 60000, 0, 0, NULL);
INSERT INTO public.respite_records VALUES ('lapsed', 'pay', '', 'in_flight', 927102484897685588, 1735155284840, 1735154982840, NULL, 86400000, '\xafee1c373280c35da2b59528d7279cf18b8eb7e71541daff4964bd37ba48d952', '', NULL, 0, NULL, 60000, 0, 0, NULL);
ALTER TABLE ONLY public.respite_records
    ADD CONSTRAINT respite_records_pkey PRIMARY KEY (key, dependency, scope);
CREATE INDEX respite_records_due ON public.respite_records USING btree (state, due_at);
CREATE INDEX respite_records_open ON public.respite_records USING btree (key, dependency, scope) WHERE (state <> 'done'::text);
