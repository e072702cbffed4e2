import django.db.models.deletion
import django.utils.timezone
import uuid
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('workspaces', '0015_environment_files'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name='Consent',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('given', models.BooleanField()),
            ],
        ),
        migrations.CreateModel(
            name='FleetSample',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('at', models.DateTimeField(db_index=True)),
                ('ipus', models.PositiveIntegerField()),
                ('held', models.PositiveIntegerField()),
                ('in_use', models.PositiveIntegerField()),
                ('waiting', models.PositiveIntegerField()),
            ],
            options={
                'ordering': ['at'],
            },
        ),
        migrations.CreateModel(
            name='Maintenance',
            fields=[
                ('id', models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ('hosts', models.JSONField()),
                ('starts_at', models.DateTimeField()),
                ('ends_at', models.DateTimeField(db_index=True)),
                ('reason', models.CharField(default='', max_length=300)),
                ('announced', models.BooleanField(default=False)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                'ordering': ['starts_at', 'id'],
            },
        ),
        migrations.CreateModel(
            name='Reservation',
            fields=[
                ('id', models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ('ipus', models.PositiveIntegerField()),
                ('starts_at', models.DateTimeField()),
                ('ends_at', models.DateTimeField(db_index=True)),
                ('state', models.CharField(choices=[('requested', 'Requested'), ('granted', 'Granted'), ('declined', 'Declined'), ('released', 'Released')], default='requested', max_length=16)),
                ('announced', models.BooleanField(default=True)),
                ('kept', models.JSONField(default=dict)),
                ('claim_by', models.DateTimeField(db_index=True, null=True)),
            ],
            options={
                'ordering': ['starts_at', 'id'],
            },
        ),
        migrations.CreateModel(
            name='Variable',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=100)),
                ('value', models.TextField()),
            ],
            options={
                'ordering': ['name'],
            },
        ),
        migrations.RemoveConstraint(
            model_name='job',
            name='job_name',
        ),
        migrations.AddField(
            model_name='allocation',
            name='ipus_attached',
            field=models.PositiveSmallIntegerField(default=0),
        ),
        migrations.AddField(
            model_name='allocation',
            name='ipus_used_at',
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name='download',
            name='found',
            field=models.CharField(default='', max_length=16),
        ),
        migrations.AddField(
            model_name='download',
            name='is_awaited',
            field=models.BooleanField(default=True),
        ),
        migrations.AddField(
            model_name='download',
            name='max_bytes',
            field=models.PositiveBigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name='download',
            name='path',
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name='host',
            name='disk_bytes',
            field=models.PositiveBigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name='host',
            name='disk_free_bytes',
            field=models.PositiveBigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name='job',
            name='of_participant',
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name='project',
            name='deleted_at',
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name='project',
            name='purged_at',
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name='secret',
            name='for_participants',
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name='storagetask',
            name='home_of',
            field=models.PositiveBigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name='volume',
            name='of_participant',
            field=models.BooleanField(default=False),
        ),
        migrations.AlterField(
            model_name='membership',
            name='role',
            field=models.CharField(choices=[('participant', 'Participant'), ('viewer', 'Viewer'), ('editor', 'Editor'), ('owner', 'Owner')], default='owner', max_length=16),
        ),
        migrations.AlterField(
            model_name='secret',
            name='project',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='secrets', to='workspaces.project'),
        ),
        migrations.AlterField(
            model_name='storagetask',
            name='kind',
            field=models.CharField(choices=[('purge', 'Purge'), ('export', 'Export'), ('import', 'Import'), ('trim', 'Trim'), ('copy', 'Copy'), ('pack', 'Pack'), ('read', 'Read'), ('remove_home', 'Remove Home'), ('purge_project', 'Purge Project')], max_length=16),
        ),
        migrations.AddConstraint(
            model_name='job',
            constraint=models.UniqueConstraint(condition=models.Q(('deleted_at__isnull', True), ('of_participant', False)), fields=('project', 'name'), name='job_name'),
        ),
        migrations.AddConstraint(
            model_name='job',
            constraint=models.UniqueConstraint(condition=models.Q(('deleted_at__isnull', True), ('of_participant', True)), fields=('project', 'owner', 'name'), name='participants_job_name'),
        ),
        migrations.AddConstraint(
            model_name='secret',
            constraint=models.UniqueConstraint(condition=models.Q(('project', None)), fields=('only_for', 'name'), name='one_own_secret_per_name'),
        ),
        migrations.AddField(
            model_name='consent',
            name='user',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddField(
            model_name='consent',
            name='volume',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='consents', to='workspaces.volume'),
        ),
        migrations.AddField(
            model_name='reservation',
            name='project',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='reservations', to='workspaces.project'),
        ),
        migrations.AddField(
            model_name='reservation',
            name='requested_by',
            field=models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddField(
            model_name='variable',
            name='project',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='variables', to='workspaces.project'),
        ),
        migrations.AddConstraint(
            model_name='consent',
            constraint=models.UniqueConstraint(fields=('volume', 'user'), name='one_consent'),
        ),
        migrations.AddConstraint(
            model_name='variable',
            constraint=models.UniqueConstraint(fields=('project', 'name'), name='one_variable_per_name'),
        ),
    ]
